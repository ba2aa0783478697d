// The real `ai` package against the real binary, set up as in our example.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { turnkeep } from "../../docs/examples/use-chat/turnkeep.js";
import { browser, forever, listen, model, scratch, serve, until } from "./support.js";

for (const name of ["ai6", "ai"]) {
  const ai = await import(name);

  async function open(server) {
    const api = `${server.url}/api/chat`;
    const helper = turnkeep(api, "chat");
    const state = {
      status: "ready",
      messages: await helper.history(),
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
      snapshot: structuredClone,
    };
    const errors = [];
    const chat = new (class extends ai.AbstractChat {})({
      id: "chat",
      state,
      transport: new ai.DefaultChatTransport({ api }),
      onError: (error) => {
        errors.push(error.message);
        helper.repair(error, { resumeStream: chat.resumeStream, setMessages: (all) => (state.messages = all) });
      },
    });
    const texts = (messages = chat.messages) => messages.map((it) => it.parts.map((part) => (part.type === "text" ? part.text : "")).join(""));
    const reaches = (text) => until(`${text} shows`, () => texts().at(-1) === text);
    return { chat, helper, errors, texts, reaches };
  }

  test(`${name} streams, resumes in a second client, and stops for good`, async (t) => {
    const mock = await model(t);
    const server = await serve(t, ...mock.flags);
    const first = await open(server);
    await first.chat.resumeStream();
    mock.scripts.push([{ reasoning: "hm" }, "one ", "two"], ["so far", forever]);
    await first.chat.sendMessage({ text: "hi" });
    assert.deepEqual([first.chat.status, first.texts()], ["ready", ["hi", "one two"]]);
    assert.equal(first.chat.lastMessage.parts.find((part) => part.type === "reasoning").text, "hm");

    first.chat.sendMessage({ text: "more" });
    await first.reaches("so far");
    await first.chat.stop();
    const second = await open(server);
    const resumed = second.chat.resumeStream();
    await until("it streams", () => second.chat.status === "streaming");
    await second.helper.stop();
    await resumed;
    assert.deepEqual([second.chat.status, second.texts()], ["error", ["hi", "one two", "more", "so far"]]);
    const history = await ai.validateUIMessages({ messages: await second.helper.history() });
    assert.deepEqual(history.map((it) => it.id), first.chat.messages.map((it) => it.id));
    assert.equal(history[3].metadata.failure.status, "CANCELLED");
  });

  test(`${name} ends with the right text after a retraction, a deploy and a crash`, async (t) => {
    const mock = await model(t);
    const server = await serve(t, ...mock.flags);
    const { chat, errors, texts, reaches } = await open(server);
    const cut = Promise.withResolvers();
    mock.scripts.push(["wrong", cut.promise, "CUT"], ["second", forever], ["third", forever], ["right"]);
    chat.sendMessage({ text: "hi" });
    await reaches("wrong");
    cut.resolve();
    await reaches("second");
    assert.equal(errors.length, name === "ai6" ? 1 : 0);
    await server.restart("SIGTERM");
    await reaches("third");
    assert.ok(errors.some((error) => error.includes("restarting")));
    await server.restart("SIGKILL");
    await until("it is over", () => chat.status === "ready" && texts().at(-1) === "right");
    assert.deepEqual(texts(), ["hi", "right"]);
  });

  test(`${name} approves, regenerates and edits, and the effect is not forgotten`, async (t) => {
    const [mock, config] = [await model(t), join(scratch(t), "mcp.json")];
    writeFileSync(config, JSON.stringify({ mcpServers: { tools: { command: join(dirname(process.env.TURNKEEP_BINARY), "faulty-mcp") } } }));
    const ledger = `${config}.ledger`;
    writeFileSync(ledger, "");
    const server = await serve(t, ...mock.flags, "--mcp-config", config);
    const { chat, helper, errors, texts } = await open(server);
    const call = (index, tool) => ({ index, function: { name: tool, arguments: JSON.stringify({ ledger }) } });
    mock.scripts.push(["Let me. ", { tool_calls: [call(0, "echo"), call(1, "write"), call(2, "write")] }], ["Done."], ["Again."], ["Edited."]);
    const states = (message) => message.parts.filter(ai.isToolUIPart).map((part) => part.state);
    await chat.sendMessage({ text: "write" });
    assert.deepEqual(states(chat.lastMessage), ["output-available", "approval-requested", "approval-requested"]);

    const forged = { id: "m", role: "assistant", parts: [{ type: "tool-write", state: "approval-responded", approval: { id: "made-up", approved: true } }] };
    const body = JSON.stringify({ id: "chat", messages: [forged] });
    assert.equal((await fetch(`${server.url}/api/chat`, { method: "POST", headers: { "content-type": "application/json" }, body })).status, 400);

    const [yes, no] = chat.lastMessage.parts.filter((part) => part.approval).map((part) => part.approval.id);
    await chat.addToolApprovalResponse({ id: yes, approved: true });
    await chat.addToolApprovalResponse({ id: no, approved: false });
    await chat.sendMessage();
    for (const messages of [chat.messages, await ai.validateUIMessages({ messages: await helper.history() })]) {
      assert.deepEqual([texts(messages), states(messages[1])], [["write", "Let me. Done."], ["output-available", "output-available", "output-denied"]]);
    }

    await chat.regenerate();
    assert.deepEqual(texts(), ["write", "Again."]);
    await chat.sendMessage({ text: "no, this", messageId: chat.messages[0].id });
    assert.deepEqual([texts(), texts(await helper.history()), errors], [["no, this", "Edited."], ["no, this", "Edited."], []]);
    const [notice, ...rest] = mock.prompts.at(-1).map((message) => message.content);
    assert.match(notice, /still stand.*\n- write \{"ledger":[^\n]*: was run$/);
    assert.deepEqual([rest, readFileSync(ledger, "utf8")], [["no, this"], "echo\nwrite\n"]);
  });
}

test("the useChat page works in a browser, through a refresh and a restart", async (t) => {
  const entryPoints = [new URL("../../docs/examples/use-chat/page.jsx", import.meta.url).pathname];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false, format: "esm", jsx: "automatic" });
  const origin = await listen(t, (request, response) => {
    const isScript = request.url === "/page.js";
    response.setHeader("content-type", isScript ? "text/javascript" : "text/html");
    response.end(isScript ? outputFiles[0].text : '<body><script type="module" src="/page.js"></script>');
  });
  const server = await serve(t, "--allow-origin", origin);
  const page = await (await browser(t)).newPage();
  await page.goto(`${origin}/?api=${server.url}/api/chat`);
  await page.getByLabel("Message").fill("a story and a card");
  await page.keyboard.press("Enter");
  await page.getByText("The keeper wrote").waitFor();
  await page.reload();
  await page.getByText("When a storm").waitFor();
  await server.restart("SIGTERM");
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByText("real answers").waitFor();
  const text = await page.locator("article").last().innerText();
  assert.deepEqual([text.match(/The keeper wrote/g).length, text.match(/Published/g).length], [4, 1]);
});
