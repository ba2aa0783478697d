// Calling the server.

import { byId } from "./dom.js";

export class Refusal extends Error {
  /** @param {{status: string, message: string}} error */
  constructor(error) {
    super(error.message);
    this.status = error.status;
  }
}

/** @type {Promise<void> | undefined} */
let asking;

/** @param {string} reason */
function askForToken(reason) {
  asking ??= new Promise((resolve) => {
    byId("login-reason").textContent = sessionStorage.getItem("token") ? reason : "It is kept only in this tab.";
    byId("login").showModal();
    byId("login").onclose = () => {
      sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
      asking = undefined;
      resolve();
    };
  });
  return asking;
}

/**
 * @param {string} name
 * @param {{method?: string, body?: unknown, headers?: Record<string, string>, signal?: AbortSignal}} [options]
 * @returns {Promise<Response>}
 */
export async function call(name, { method, body, headers, signal } = {}) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const response = await fetch(`v1beta/${name}`, {
      method: method ?? (body ? "POST" : "GET"),
      body: body ? JSON.stringify(body) : undefined,
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }), ...headers },
      signal,
    });
    if (response.ok) return response;
    const { error } = await response.json();
    if (response.status !== 401) throw new Refusal(error);
    if (token === sessionStorage.getItem("token")) await askForToken(error.message);
  }
}

/**
 * @param {string} name
 * @returns {Promise<any>}
 */
export async function read(name) {
  return (await call(name)).json();
}

/**
 * The events of a stream, as they come.
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
export async function* events(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
