// The console in real Chromium. With SCREENSHOTS set to a folder, it leaves pictures there.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { browser, forever, listen, model, scratch, serve, until } from "./support.js";

async function say(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

async function screenshots(page, name) {
  if (!process.env.SCREENSHOTS) return;
  for (const [width, height, colorScheme] of [[390, 780, "dark"], [390, 780, "light"], [1280, 760, "dark"], [1280, 760, "light"]]) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
    await page.locator("#scroller").evaluate((scroller) => scroller.scrollTo(0, scroller.scrollHeight));
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${width}-${colorScheme}.png`) });
  }
}

test("two tabs follow one turn through a refresh and a restart, and one approves for both", async (t) => {
  const [server, context] = [await serve(t), await browser(t)];
  const [one, two] = [await context.newPage(), await context.newPage()];
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error()));
  await one.goto(server.url);
  await one.getByText("NEW", { exact: true }).waitFor();
  await two.goto(one.url());
  await say(one, "A story, please, and then a card");
  await two.getByText("The keeper wrote").first().waitFor();
  await two.getByText("RUNNING").waitFor();
  await server.restart("SIGKILL");
  await one.reload();
  await one.getByText("When a storm").first().waitFor();

  await two.getByRole("button", { name: "Approve" }).press("Enter");
  for (const page of [one, two]) {
    await page.getByText("What shall I show next?").waitFor();
    await page.getByText("approved", { exact: true }).waitFor();
    const text = await page.locator("#messages").innerText();
    assert.deepEqual([text.match(/The keeper wrote/g).length, text.match(/Published, exactly once/g).length], [4, 1]);
    assert.ok(await page.getByRole("button", { name: "Approve" }).isDisabled());
  }

  await one.getByRole("button", { name: "Timeline" }).click();
  await one.getByText("Effect “publish” finished").waitFor();
  await one.getByLabel("Turn", { exact: true }).fill("1");
  await one.keyboard.press("Enter");
  await one.getByText("Resumed after a crash").waitFor();
  await one.getByLabel("Replay the turn").press("Home");
  assert.doesNotMatch(await one.locator("#replay").innerText(), /keeper/);
  await one.keyboard.press("End");
  assert.match(await one.locator("#replay").textContent(), /keeper/);
  assert.deepEqual(errors, []);
});

test("a turn of every kind of output is drawn, and its artifact downloads", async (t) => {
  const [server, page] = [await serve(t), await (await browser(t)).newPage()];
  await page.goto(server.url);
  await say(page, "Hello there");
  await page.getByRole("button", { name: "Show me everything" }).waitFor();
  await page.getByRole("button", { name: "New session" }).click();
  await page.getByText("NEW", { exact: true }).waitFor();
  await say(page, "Show me everything");
  await page.getByText("My tool").waitFor();
  await server.restart("SIGTERM");
  await page.getByRole("button", { name: "Approve" }).waitFor();
  await page.getByText("IDLE").waitFor();
  await screenshots(page, "card");
  await page.getByRole("button", { name: "Timeline" }).click();
  await page.getByText("Paused").waitFor();
  await screenshots(page, "timeline");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Download" }).first().click()]);
  assert.equal(download.suggestedFilename(), "notes.md");
  assert.equal(await page.locator("#sessions li").count(), 2);
});

test("hostile Markdown stays inert, and Stop stops", async (t) => {
  const hits = [];
  const trap = await listen(t, (request, response) => response.end(String(hits.push(request.url))));
  const mock = await model(t);
  const hostile = [
    `<script>window.pwned = 1</script><img src="${trap}/img" onerror="window.pwned = 1"><iframe src="${trap}/frame"></iframe>`,
    `![pixel](${trap}/pixel) [click](javascript:window.pwned=1) [data](data:text/html,x) <style>@import "${trap}/css";</style>`,
    `${">".repeat(5000)} deep\n\n${"[".repeat(20_000)}\n\n| a | b |\n|---|---|\n| **bold** | \`<b>\` |\n\n- one\n  - two\n\nThe end.`,
  ];
  mock.scripts.push([hostile.join("\n\n"), forever]);
  const [server, page] = [await serve(t, ...mock.flags), await (await browser(t)).newPage()];
  await page.goto(server.url);
  await say(page, "<b>hi</b>");
  await page.getByText("The end.").waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByText("The turn was cancelled.").waitFor();
  assert.equal(await page.locator("#messages :is(script, img, iframe, style, b)").count(), 0);
  assert.deepEqual(await page.locator("#messages a").evaluateAll((links) => links.map((link) => link.href)), [`${trap}/pixel`]);
  assert.deepEqual([await page.evaluate("window.pwned"), hits], [undefined, []]);
  assert.equal(await page.locator("#messages td strong, #messages li li").count(), 2);
});

test("a card's context is plain text, and an expired card is inactive", async (t) => {
  const [server, page] = [await serve(t), await (await browser(t)).newPage()];
  await page.goto(server.url);
  await say(page, "card");
  await page.getByText("needs your answer").waitFor();
  assert.equal(await page.locator(".card pre *").count(), 0);
  await page.clock.setFixedTime(Date.now() + 25 * 3600_000);
  await page.getByText("expired").waitFor();
  assert.ok(await page.getByRole("button", { name: "Approve" }).isDisabled());
});

test("it asks for a token when the server wants one", async (t) => {
  const [secret, file] = ["s".repeat(32), join(scratch(t), "secret")];
  writeFileSync(file, secret);
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const claims = `${encode({ alg: "HS256" })}.${encode({ sub: "someone", exp: Math.round(Date.now() / 1000) + 600 })}`;
  const [server, page] = [await serve(t, "--jwt-secret-file", file), await (await browser(t)).newPage()];
  await page.goto(server.url);
  await page.getByLabel("Token").fill(`${claims}.${createHmac("sha256", secret).update(claims).digest("base64url")}`);
  await page.keyboard.press("Enter");
  await until("the dialog closes", () => page.getByLabel("Token").isHidden());
  await say(page, "hi");
  await page.getByText("real answers").waitFor();
});
