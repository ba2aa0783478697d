// The list of sessions, a page at a time.

import { read } from "./api.js";
import { byId, element, reconcile } from "./dom.js";

/** @type {any[]} */
let sessions = [];
let [shownApp, nextPage, paged] = ["", "", false];

/**
 * Reads the newest page again, or with `older` the next one.
 * @param {string} app
 * @param {string} current The name of the open session.
 */
export async function listSessions(app, current, older = false) {
  if (app !== shownApp) [shownApp, paged] = [app, false];
  const page = await read(`${app}/assistantSessions?pageSize=50&pageToken=${older ? nextPage : ""}`);
  const fresh = /** @type {any[]} */ (page.assistantSessions ?? []);
  const isOlder = (/** @type {any} */ known) => !fresh.some((it) => it.name === known.name) && known.createTime <= fresh.at(-1)?.createTime;
  if (older) sessions = [...sessions, ...fresh];
  else sessions = [...fresh, ...(paged ? sessions.filter(isOlder) : [])];
  if (older || !paged) nextPage = page.nextPageToken ?? "";
  paged ||= older;

  byId("more").hidden = !nextPage;
  const key = (/** @type {any} */ it) => JSON.stringify([it.name, it.displayName, it.state, it.name === current]);
  reconcile(byId("sessions"), sessions, key, ({ name, displayName, state }) => {
    const properties = { href: `#${name}`, className: state.toLowerCase(), title: state, ariaCurrent: name === current ? "page" : null };
    return element("li", {}, element("a", properties, displayName ?? name.split("/").at(-1)));
  });
}
