// The Markdown that models write, built as elements. Nothing in the text can become markup of its
// own: HTML stays text, an image becomes a link, and only web and mail links are followed.

import { element, reconcile } from "./dom.js";

/** A longer block is cut at a space, so that a growing text only ever redraws a small piece. */
const LONGEST_BLOCK = 4000;
const DEEPEST = 8;
const FENCE = /^\s*(`{3,}|~{3,})/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+(.*)$/;
const INLINE = /`([^`\n]+)`|\*\*([^\n]+?)\*\*|\*([^\s*][^*\n]*)\*|~~([^~\n]+)~~|!?\[([^[\]\n]*)\]\(([^()\s]*)\)/g;

/**
 * @param {Element} parent
 * @param {string} text
 */
export function renderMarkdown(parent, text) {
  reconcile(parent, blocks(text), (source) => source, (source) => block(source, 0));
}

/**
 * @param {string} text
 * @returns {string[]}
 */
function blocks(text) {
  /** @type {string[][]} */
  const all = [[]];
  let fence = "";
  for (const line of text.split("\n")) {
    const [mark, current] = [FENCE.exec(line)?.[1], all[all.length - 1]];
    const closes = fence && mark?.startsWith(fence) && line.trim() === mark;
    if (closes || (mark && !fence)) {
      all.push(closes ? [] : [line]);
      fence = closes ? "" : (mark ?? "");
    } else if (fence) current.push(line);
    else if (!line.trim()) all.push([]);
    else if (/^#{1,6} /.test(line)) all.push([line], []);
    else if (ITEM.test(line) && !ITEM.test(current[0] ?? "")) all.push([line]);
    else current.push(line);
  }
  return all.filter((lines) => lines.length).flatMap((lines) => shortPieces(lines.join("\n")));
}

/** @param {string} source */
function shortPieces(source) {
  const pieces = [];
  while (source.length > LONGEST_BLOCK && !FENCE.test(source) && !/^\s*(\||[-*+] |\d+[.)] )/.test(source)) {
    const cut = source.lastIndexOf(" ", LONGEST_BLOCK) + 1 || LONGEST_BLOCK;
    pieces.push(source.slice(0, cut));
    source = source.slice(cut);
  }
  return [...pieces, source];
}

/**
 * @param {string} source
 * @param {number} depth
 * @returns {HTMLElement}
 */
function block(source, depth) {
  const lines = source.split("\n");
  const heading = /^(#{1,6}) (.*)/.exec(source);
  const nested = (/** @type {string} */ text) => blocks(text).map((inner) => block(inner, depth + 1));
  if (FENCE.test(source)) return element("pre", {}, element("code", {}, lines.slice(1).join("\n")));
  if (heading) return element(`h${Math.min(heading[1].length + 1, 6)}`, {}, ...inline(heading[2]));
  if (/^(-{3,}|\*{3,})$/.test(source.trim())) return element("hr");
  if (lines[0].includes("|") && /^[\s|:-]+$/.test(lines[1] ?? "")) return table(lines);
  if (depth < DEEPEST && source.startsWith(">")) return element("blockquote", {}, ...nested(source.replace(/^> ?/gm, "")));
  const first = depth < DEEPEST && ITEM.exec(lines[0]);
  if (!first) return element("p", { dir: "auto" }, ...inline(source));

  /** @type {string[]} */
  const items = [];
  for (const line of lines) {
    const item = ITEM.exec(line);
    if (item && item[1].length <= first[1].length) items.push(item[3]);
    else items[items.length - 1] += `\n${line}`;
  }
  const start = parseInt(first[2]);
  return element(start >= 0 ? "ol" : "ul", { start }, ...items.map((item) => element("li", {}, ...nested(item))));
}

/** @param {string[]} lines */
function table([head, , ...rows]) {
  const cells = (/** @type {string} */ line) => line.trim().replace(/^\||\|$/g, "").split("|");
  const row = (/** @type {string} */ tag, /** @type {string} */ line) =>
    element("tr", {}, ...cells(line).map((cell) => element(tag, {}, ...inline(cell.trim()))));
  return element("table", {}, row("th", head), ...rows.map((line) => row("td", line)));
}

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
function inline(text) {
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, code, strong, emphasis, struck, label, href] = match;
    nodes.push(text.slice(done, match.index));
    done = match.index + whole.length;
    if (code) nodes.push(element("code", {}, code));
    else if (strong) nodes.push(element("strong", {}, ...inline(strong)));
    else if (emphasis) nodes.push(element("em", {}, emphasis));
    else if (struck) nodes.push(element("del", {}, struck));
    else if (!/^(https?:\/\/|mailto:)/i.test(href)) nodes.push(whole);
    else nodes.push(element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label || href));
  }
  return [...nodes, text.slice(done)];
}
