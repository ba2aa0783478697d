// Drawing the parts of a model's message.

import { element, reconcile } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

/** @typedef {import("./fold.js").Part} Part */
/** @typedef {{send: (body: object) => void, download: (artifact: any) => void}} Actions */

/**
 * @param {Element} parent
 * @param {Part[]} parts
 * @param {Actions} [actions] Without them, nothing can be pressed.
 */
export function renderParts(parent, parts, actions) {
  const key = (/** @type {Part} */ part) => JSON.stringify([part.kind, part.value, isOpen(part.value), !actions]);
  reconcile(parent, parts, key, (part) => make(part, actions));
  parts.forEach((part, index) => {
    if (part.text !== undefined) renderMarkdown(/** @type {Element} */ (parent.children[index].lastElementChild), part.text);
  });
}

/** @param {any} card */
function isOpen(card) {
  return (card?.state ?? "PENDING") === "PENDING" && Date.parse(card?.expireTime) > Date.now();
}

/**
 * @param {string} className
 * @param {string} summary
 * @param {Node} content
 */
function folded(className, summary, content) {
  return element("details", { className }, element("summary", {}, summary), content);
}

/** @param {unknown} value */
function json(value) {
  return element("pre", {}, JSON.stringify(value ?? {}, null, 2));
}

/**
 * @param {Part} part
 * @param {Actions} [actions]
 * @returns {HTMLElement}
 */
function make({ kind, value, name }, actions) {
  const tool = value?.displayName ?? value?.tool ?? value?.toolsetTool?.toolId;
  switch (kind) {
    case "text":
      return element("div", {}, element("div", { className: "prose" }));
    case "thought":
      return folded("thought", "Thinking", element("div", { className: "prose" }));
    case "toolCall":
      return folded("tool", `Called ${tool}`, json(value.args));
    case "toolResponse":
      return folded("tool", `${value.response?.error ? "Error from" : "Result of"} ${tool}`, json(value.response));
    case "confirmationRequest":
      return card(value, actions);
    case "optionQuestions":
      return questions(value.questions, actions && ((message) => actions.send({ message })));
    case "artifact":
      return artifact(value, actions);
    case "abandoned":
      return element("p", { className: "ending" }, value.message);
    case "effect":
      return element("p", { className: "ending" }, `${name} ${value.outcome === "DONE" ? "was run in a withdrawn answer" : "may have happened"}.`);
    default:
      return folded("tool", kind, json(value));
  }
}

/**
 * @param {any[] | undefined} all
 * @param {((text: string) => void) | undefined} pick
 */
function questions(all, pick) {
  const choice = (/** @type {any} */ { title = "", details = "", submitText }) =>
    element("button", { disabled: !pick, title: details, onclick: () => pick?.(submitText || title) }, title);
  const one = (/** @type {any} */ { question = "", options = [] }) =>
    element("div", {}, element("p", {}, question), element("div", { className: "choices" }, ...options.map(choice)));
  return element("div", { className: "options" }, ...(all ?? []).map(one));
}

/**
 * @param {any} request
 * @param {Actions} [actions]
 */
function card(request, actions) {
  const open = isOpen(request);
  const state = open ? "needs your answer" : (request.state ?? "PENDING").replace("PENDING", "EXPIRED").toLowerCase();
  const answer = (/** @type {object} */ response) =>
    actions?.send({ confirmationResponse: { confirmationId: request.confirmationId, ...response } });
  const button = (/** @type {string} */ label, /** @type {boolean} */ confirmed) =>
    element("button", { className: confirmed ? "primary" : "", disabled: !open || !actions, onclick: () => answer({ confirmed }) }, label);
  const controls = request.questions
    ? questions(request.questions, open && actions ? (answerText) => answer({ answerText }) : undefined)
    : element("div", { className: "choices" }, button(request.positiveLabel ?? "Approve", true), button(request.negativeLabel ?? "Decline", false));
  const heading = element("header", {}, element("strong", {}, request.tool ?? ""), element("span", { className: "badge" }, state));
  return element("section", { className: open ? "card open" : "card" }, heading, element("pre", {}, request.context ?? ""), controls);
}

/**
 * @param {any} chunk
 * @param {Actions} [actions]
 */
function artifact(chunk, actions) {
  const control =
    chunk.state === "FINALIZED"
      ? element("button", { disabled: !actions, onclick: () => actions?.download(chunk) }, "Download")
      : element("span", { className: "badge" }, chunk.state === "FAILED" ? "not stored" : "unfinished");
  const preview = chunk.contentDelta ? [element("pre", {}, chunk.contentDelta.slice(-2000))] : [];
  return element("section", { className: "card" }, element("header", {}, element("strong", {}, chunk.displayName ?? ""), control), ...preview);
}
