// The real binary, a scripted model, and a browser.

import { execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export async function until(what, holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
  }
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-"));
  t.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

// Below the range that the system hands out, so that no client takes it during a restart.
async function sparePort() {
  const [port, probe] = [randomInt(10_000, 32_000), createServer()];
  const isFree = await once(probe.listen(port, "127.0.0.1"), "listening").catch(() => false);
  await new Promise((closed) => probe.close(closed));
  return isFree ? port : sparePort();
}

export async function serve(t, ...flags) {
  const server = { url: `http://127.0.0.1:${await sparePort()}` };
  let child;
  t.after(() => child.kill("SIGKILL"));
  const data = scratch(t);
  const start = async () => {
    const args = ["serve", "--data", data, "--listen", new URL(server.url).host, "--drain", "0s", ...flags];
    child = spawn(process.env.TURNKEEP_BINARY, args, { env: { PATH: process.env.PATH }, stdio: ["ignore", "pipe", "inherit"] });
    await once(child.stdout, "data", { signal: AbortSignal.timeout(60_000) });
  };
  server.restart = async (signal) => {
    child.kill(signal);
    await once(child, "exit");
    await start();
  };
  await start();
  return server;
}

export async function listen(t, respond) {
  const server = createServer(respond).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

// Each call takes the next script: a list of texts, deltas, promises to wait for, and "CUT".
export async function model(t) {
  const mock = { scripts: [], prompts: [] };
  const url = await listen(t, async (request, response) => {
    mock.prompts.push((await json(request)).messages.slice(1));
    for (const item of mock.scripts.shift()) {
      if (item === "CUT") return response.end();
      if (item instanceof Promise) await item;
      else response.write(`data: ${JSON.stringify({ choices: [{ delta: typeof item === "string" ? { content: item } : item }] })}\n\n`);
    }
    response.end("data: [DONE]\n\n");
  });
  return Object.assign(mock, { flags: ["--model", "m", "--model-url", `${url}/v1`] });
}

export const forever = new Promise(() => {});

export async function browser(t) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const launched = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  t.after(() => launched.close());
  const context = await launched.newContext();
  context.setDefaultTimeout(60_000);
  return context;
}
