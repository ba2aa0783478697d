// Wiring. The address holds the open session's name, so a refresh or a second tab comes back to it.

import { call } from "./api.js";
import { Chat, notify } from "./chat.js";
import { byId } from "./dom.js";
import { listSessions } from "./sessions.js";
import { replay, showTimeline } from "./timeline.js";

const NAME = /^(projects\/[\w.-]+\/locations\/[\w.-]+\/apps\/[\w.-]+)\/assistantSessions\/[\w.-]+$/;

let app = "projects/p/locations/l/apps/a";
/** @type {Chat} */
let chat;

/** @param {Error} error */
const complain = (error) => notify(error.message);
const list = () => listSessions(app, chat.name).catch(() => {});
const newName = (/** @type {string} */ inApp) => `${inApp}/assistantSessions/${crypto.getRandomValues(new Uint32Array(2)).join("")}`;

function open() {
  if (!NAME.test(location.hash.slice(1))) history.replaceState(null, "", `#${newName(app)}`);
  const name = location.hash.slice(1);
  app = byId("app").value = name.split("/assistantSessions/")[0];
  chat?.close();
  chat = new Chat(name, () => {
    list();
    // It follows the latest turn, unless the user has gone to an earlier one.
    const { value, max } = byId("turn");
    if (!byId("timeline").hidden) showTimeline(name, value === max ? undefined : value).catch(() => {});
  });
  notify("");
  showMenu(false);
  toggleTimeline(false);
  list();
}

/** @param {boolean} shown */
function showMenu(shown) {
  byId("menu").ariaExpanded = String(shown);
  document.body.classList.toggle("menu", shown);
}

/** @param {boolean} shown */
function toggleTimeline(shown) {
  byId("show-timeline").ariaExpanded = String(shown);
  byId("timeline").hidden = !shown;
  if (shown) showTimeline(chat.name).then(() => byId("slider").focus(), complain);
}

async function send() {
  const message = byId("input").value;
  if (!message.trim()) return;
  byId("input").value = "";
  // Text that was not taken goes back to where it was typed.
  if (!(await chat.send({ message }))) byId("input").value = message + byId("input").value;
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
byId("input").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
byId("new").onclick = () => {
  location.hash = newName(app);
  byId("input").focus();
};
byId("app").onchange = () => {
  const name = newName(byId("app").value.trim());
  if (NAME.test(name)) location.hash = name;
  else notify("An app's name is projects/*/locations/*/apps/*.");
};
byId("delete").onclick = () => {
  if (confirm("Delete this session for good?")) call(chat.name, { method: "DELETE" }).then(() => byId("new").click(), complain);
};
byId("stop").onclick = () => chat.stop();
byId("more").onclick = () => listSessions(app, chat.name, true).catch(complain);
byId("menu").onclick = () => showMenu(!document.body.classList.contains("menu"));
byId("scroller").onclick = () => showMenu(false);
byId("show-timeline").onclick = () => toggleTimeline(Boolean(byId("timeline").hidden));
byId("hide-timeline").onclick = () => toggleTimeline(false);
byId("turn").onchange = () => showTimeline(chat.name, byId("turn").value).catch(complain);
byId("slider").oninput = replay;
addEventListener("keydown", (event) => event.key === "Escape" && [showMenu, toggleTimeline].forEach((show) => show(false)));
addEventListener("hashchange", open);
setInterval(list, 5000);
open();
