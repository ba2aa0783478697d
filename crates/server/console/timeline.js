// A turn's steps, retries, retractions and handoffs, and a slider that replays it.

import { read } from "./api.js";
import { byId, element, reconcile } from "./dom.js";
import { apply } from "./fold.js";
import { renderParts } from "./parts.js";

/** More lines than this are of no use to a person, and would slow the page. */
const MOST_LINES = 2000;

/** @type {any[]} */
let records = [];
/** @type {{at: number, text: string, tone: string}[]} */
let lines = [];

/**
 * @param {string} session
 * @param {string} [turn] Its number; the latest by default.
 */
export async function showTimeline(session, turn) {
  const found = await read(`${session}:inspect${turn ? `?turn=${encodeURIComponent(turn)}` : ""}`);
  records = found.records;
  const names = new Map();
  lines = records.flatMap((record) => {
    const place = `${record.branch} ${record.step}`;
    if (record.kind === "stepStarted") names.set(place, record);
    const [text, tone = ""] = describe(record, names.get(place) ?? {}) ?? [];
    return text ? [{ at: record.at, text, tone }] : [];
  });
  Object.assign(byId("turn"), { value: found.turn, max: found.turns });
  byId("turns").textContent = `of ${found.turns}`;
  const end = records.reduce((end, record) => Math.max(end, record.deltas?.at(-1)[0] ?? record.at), 0);
  Object.assign(byId("slider"), { max: end, value: end });
  replay();
}

/**
 * @param {any} record
 * @param {any} step
 * @returns {string[] | undefined} Its text and its tone.
 */
function describe(record, { name, type }) {
  if (["Value", "Branch"].includes(type) && record.kind.startsWith("step")) return undefined;
  const [what, attempt] = [`${type?.replace("IdempotentEffect", "Effect")} “${name}”`, record.attempt > 1 ? `, attempt ${record.attempt}` : ""];
  const ends = { Done: ["finished"], Retrying: ["failed, and is retried", "warn"], Failed: ["failed", "bad"], Unknown: ["may have happened", "bad"] };
  const [end, tone = ""] = ends[/** @type {keyof typeof ends} */ (record.end)] ?? [];
  const texts = {
    opened: ["Turn opened", "good"],
    stepStarted: [`${what} started${attempt}`],
    stepFinished: [`${what} ${end}`, tone],
    retracted: [`Output of attempt ${record.attempt} retracted`, "warn"],
    usage: record.outputTokens ? [`${record.inputTokens ?? "?"} tokens in, ${record.outputTokens} out`] : undefined,
    parked: ["Parked for another node", "warn"],
    resumed: [record.afterCrash ? "Resumed after a crash" : "Resumed after a handoff", "warn"],
    sealed: record.status === "OK" ? [record.paused ? "Paused" : "Completed", "good"] : [`Abandoned: ${record.status}`, "bad"],
  };
  return texts[/** @type {keyof typeof texts} */ (record.kind)];
}

/** Shows the turn as a client saw it at the slider's moment. */
export function replay() {
  const now = Number(byId("slider").value);
  const origin = (/** @type {any} */ record) => `${record.branch} ${record.step} ${record.attempt}`;
  const past = records.filter((record) => record.at <= now);
  const retracted = new Set(past.filter((record) => record.kind === "retracted").map(origin));
  /** @type {import("./fold.js").Part[]} */
  const parts = [];
  for (const { kind, event, deltas, artifactId } of past.filter((record) => !retracted.has(origin(record)))) {
    const text = /** @type {[number, string][]} */ (deltas ?? []).reduce((all, [at, delta]) => (at <= now ? all + delta : all), "");
    if (kind === "artifact") apply(parts, { artifactChunk: { artifactId, contentDelta: text } });
    else apply(parts, event ?? { [`${kind}Chunk`]: text });
  }
  renderParts(byId("replay"), parts);
  byId("replay").scrollTop = byId("replay").scrollHeight;
  byId("clock").textContent = seconds(now);
  const key = (/** @type {{at: number, text: string}} */ line) => `${line.at} ${line.text} ${line.at <= now}`;
  reconcile(byId("records"), lines.slice(0, MOST_LINES), key, ({ at, text, tone }) =>
    element("li", { className: at <= now ? tone : "later" }, element("time", {}, seconds(at)), text),
  );
}

/** @param {number} millis */
function seconds(millis) {
  return `${(millis / 1000).toFixed(2)} s`;
}
