// One open session: its history, its live turn, and what the user sends to it.

import { Refusal, call, events, read } from "./api.js";
import { byId, element, reconcile, sleep } from "./dom.js";
import { apply, partsOf } from "./fold.js";
import { renderParts } from "./parts.js";

/** @typedef {import("./fold.js").Part} Part */

const clientCapabilities = ["CONFIRMATION_CARDS"];

export class Chat {
  /** @type {{role: string, parts: Part[]}[]} */
  #messages = [];
  /** @type {any} */
  #session = {};
  /** The session's `updateTime` when its history was read. */
  #shown = "";
  #following = false;
  #progress = "";
  #offline = false;
  #drawing = false;
  #drawCost = 0;
  #closing = new AbortController();

  /**
   * @param {string} name
   * @param {() => void} onChange
   */
  constructor(name, onChange) {
    this.name = name;
    this.onChange = onChange;
    this.#watch();
  }

  close() {
    this.#closing.abort();
  }

  /** Polls, as another tab may open a turn, and the lease changes with no event. */
  async #watch() {
    while (!this.#closing.signal.aborted) {
      await this.#refresh();
      await sleep(this.#offline ? 300 : 1000);
    }
  }

  async #refresh() {
    try {
      this.#session = await read(`${this.name}:status`);
      this.#offline = false;
      const { activeTurn, updateTime, state } = this.#session;
      if (!this.#following && (activeTurn || updateTime !== this.#shown)) await this.#load(activeTurn || state === "PENDING_REVIEW");
    } catch (error) {
      this.#offline = !(error instanceof Refusal) || error.status === "UNAVAILABLE";
      if (error instanceof Refusal && error.status === "NOT_FOUND") [this.#session, this.#messages] = [{}, []];
      else if (!this.#offline) notify(String(/** @type {Error} */ (error).message));
    }
    this.#draw();
  }

  /**
   * Reads the history, and attaches if a turn is live or nobody has seen its end.
   * @param {boolean} attach
   */
  async #load(attach) {
    this.#following = true;
    try {
      const session = await read(this.name);
      this.#shown = session.updateTime;
      this.#messages = (session.messages ?? []).map((/** @type {any} */ it) => ({ role: it.role, parts: partsOf(it) }));
      this.onChange();
      const headers = session.activeTurn && { "turnkeep-turn-id": session.activeTurn.turnId };
      const parts = session.activeTurn && this.#messages.at(-1)?.parts;
      if (attach) this.#follow(await this.#post({ attachOnly: true }, headers), parts);
      else this.#following = false;
    } catch (error) {
      this.#following = false;
      throw error;
    }
  }

  /**
   * @param {object} body
   * @param {Record<string, string>} [headers]
   */
  #post(body, headers) {
    const { signal } = this.#closing;
    return call(`${this.name}:streamChatAiAssistant?alt=sse`, { body: { ...body, clientCapabilities }, headers, signal });
  }

  /**
   * Reads a stream into `parts`. However it ends, the session then says what comes next.
   * @param {Response} response
   * @param {Part[]} parts
   */
  async #follow(response, parts = []) {
    try {
      for await (const event of events(response)) {
        apply(parts, event);
        if (event.status && !event.status.code) this.#progress = event.status.message;
        this.#draw();
      }
    } catch {
      // The connection was cut, and the turn goes on without it.
    }
    [this.#following, this.#progress] = [false, ""];
    await sleep(50);
    if (!this.#closing.signal.aborted) await this.#refresh();
  }

  /**
   * Sends new input, under one key for as long as the server is away. Says whether it was taken.
   * @param {object} body
   */
  async send(body) {
    const headers = { "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
    notify("");
    for (let tries = 1; !this.#closing.signal.aborted; tries++) {
      try {
        const response = await this.#post(body, headers);
        await this.#refresh();
        await response.body?.cancel();
        byId("scroller").scrollTop = byId("scroller").scrollHeight;
        return true;
      } catch (error) {
        const passes = !(error instanceof Refusal) || error.status === "UNAVAILABLE";
        if (!passes || tries === 30) {
          notify(/** @type {Error} */ (error).message);
          break;
        }
        await sleep(1000);
      }
    }
    return false;
  }

  async stop() {
    const body = { turnId: this.#session.activeTurn?.turnId };
    await call(`${this.name}:cancelAssistantTurn`, { body }).catch((error) => notify(error.message));
  }

  /** @param {any} artifact */
  async download({ artifactId, displayName }) {
    const path = `${this.name}/artifacts/${encodeURIComponent(artifactId)}:download`;
    const content = await call(path)
      .then((response) => response.blob())
      .catch((error) => notify(error.message));
    if (!content) return;
    const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    element("a", { href, download: displayName }).click();
    URL.revokeObjectURL(href);
  }

  /** Draws soon, and leaves the browser most of its time however long a turn is. */
  async #draw() {
    if (this.#drawing) return;
    this.#drawing = true;
    await sleep(15 + 4 * this.#drawCost);
    this.#drawing = false;
    if (this.#closing.signal.aborted) return;
    const [began, scroller] = [performance.now(), byId("scroller")];
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    this.#drawStatus();
    this.#drawMessages();
    if (atEnd) scroller.scrollTop = scroller.scrollHeight;
    this.#drawCost = performance.now() - began;
  }

  #drawStatus() {
    const { activeTurn, displayName, state } = this.#session;
    const status = this.#offline ? "RECONNECTING" : (activeTurn?.status ?? state ?? "NEW");
    byId("title").textContent = displayName ?? this.name.split("/").at(-1);
    if (byId("lease").dataset.status !== status) byId("lease").textContent = byId("lease").dataset.status = status;
    [byId("send").hidden, byId("stop").hidden] = [Boolean(activeTurn), !activeTurn];
    byId("delete").disabled = byId("show-timeline").disabled = !state;
    byId("messages").dataset.progress = this.#progress;
  }

  #drawMessages() {
    const [list, messages] = [byId("messages"), this.#messages];
    const className = (/** @type {{role: string}} */ message) => `message ${message.role === "user" ? "user" : "model"}`;
    reconcile(list, messages, className, (message) => element("article", { className: className(message) }));
    messages.forEach(({ role, parts }, index) => {
      // While tokens stream, only the last message changes.
      const [article, isLast] = [list.children[index], index === messages.length - 1];
      const hasCard = parts.some((part) => part.kind === "confirmationRequest");
      if (drawn.get(article) === parts && !isLast && !hasCard) return;
      drawn.set(article, parts);
      if (role === "user") article.textContent = parts.map((part) => part.text ?? part.value).join("\n");
      else renderParts(article, parts, this);
    });
  }
}

/** @type {WeakMap<Element, Part[]>} */
const drawn = new WeakMap();

/** @param {string} message */
export function notify(message) {
  byId("notice").textContent = message;
  byId("notice").hidden = !message;
}
