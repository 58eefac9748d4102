// Shows the view that the address names, and keeps it current.

import { annotator } from "./annotator.js";
import { Failure, get, token } from "./api.js";
import { context } from "./context.js";
import { difference } from "./difference.js";
import { byId, html, patch } from "./dom.js";
import { clock, count, shortened } from "./format.js";
import { item } from "./item.js";
import { annotators, contexts, items, search } from "./lists.js";
import { overview, record } from "./overview.js";
import { link, pill } from "./parts.js";
import { review } from "./review.js";
import { address, clearOutcomes, go, isReviewer, place, session } from "./session.js";

/**
 * A view has `title`, `load` and `render`, which take its parameters; `load` gives null if there is no such thing.
 * It may have `enter`, and `subject`, which names what its data shows. One that `isStill` is loaded just once, and one that `isList` stays on the screen
 * while it loads with other parameters.
 */
const VIEWS = new Map(Object.entries({ "": overview, review, contexts, annotators, items, search, context, difference, annotator, item }));
const UNKNOWN = { title: () => "Not found", load: async () => null };

const INTERVAL = 1000; // ms between refreshes, at least
const RESTRAINT = 5; // and at least this many times what the last one took, to spare a large or busy daemon
const LONGEST_PAUSE = 5000;
const PATIENCE = 3000; // for an answer, before the page says that it is out of date

const main = document.querySelector("main");
let visit = null; // the view, its parameters and, once loaded, its data
let loading = null;
let turns = 0;
let timer = null;
let overdue = null;

function enter() {
  const { view: name, parameters } = place();
  const view = VIEWS.get(name) ?? UNKNOWN;
  if (!(view === visit?.view && view.isList)) main.replaceChildren();
  visit = { name, view, parameters };
  view.enter?.(parameters);
  document.title = `${shortened(view.title(parameters) ?? "")} · streamctx`;
  clearOutcomes();
  refresh();
}

/** Return once the screen shows what the daemon said after this call. */
async function refresh() {
  loading = load(visit);
  for (let awaited = null; awaited !== loading; ) await (awaited = loading);
}

async function load(own) {
  const [started, turn] = [performance.now(), ++turns];
  clearTimeout(timer);
  overdue ??= setTimeout(() => showState("second", "not answering", "The daemon is slow to answer, so this may be out of date."), PATIENCE);
  const isLoaded = own.view.isStill && "data" in own;
  const asked = get("status");
  const rights = session.status ? Promise.resolve() : asked.then((first) => (session.status = first)); // which a view needs
  const [status, data] = await Promise.allSettled([asked, isLoaded ? own.data : rights.then(() => own.view.load(own.parameters))]);
  if (turn !== turns) return;
  overdue = clearTimeout(overdue);
  if ([401, 403].includes(status.reason?.status)) return askForToken(status.reason);
  const pause = Math.min(LONGEST_PAUSE, Math.max(INTERVAL, RESTRAINT * (performance.now() - started)));
  timer = setTimeout(() => document.hidden || refresh(), pause);
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !token.get();
  if (status.value) record((session.status = status.value));
  if (isReviewer() && own.view === overview) return location.replace(address("review"));

  const failure = status.reason ?? data.reason;
  if (failure) return showFailure(own, failure);
  showState(...(status.value.converged ? ["good", "converged"] : ["first", "sweeping"]));
  byId("updated").textContent = `updated ${clock(Date.now())}`;
  render(own, data.value);
}

function render(own, data) {
  const subject = own.view.subject?.(data);
  const isFirst = !("data" in own) || subject !== own.subject;
  Object.assign(own, { data, subject });
  patch(document.querySelector("nav"), navigation(own.name));
  patch(main, data === null ? html("p", { class: "card wide empty" }, "Nothing is known by that name.") : own.view.render(data, own.parameters));
  if (!isFirst) return;
  for (const form of main.querySelectorAll("form")) form.reset();
  scrollTo(0, 0);
}

function navigation(current) {
  const { n_to_review: escalated, n_flagged: flagged } = session.status;
  const badge = (number, tone, meaning) => number > 0 && html("span", { title: meaning }, pill(tone, count(number)));
  const tabs = [
    ["", "Overview"],
    ["review", "Review", badge(escalated, "second", "escalated items")],
    ["contexts", "Contexts"],
    ["items", "Items"],
    ["annotators", "Annotators", badge(flagged, "bad", "flagged annotators")],
  ];
  const offered = isReviewer() ? tabs.slice(1, 3) : tabs;
  return offered.map(([view, ...words]) => html("a", { href: address(view), "aria-current": view === current && "page" }, words));
}

function showFailure(own, failure) {
  if (!(failure instanceof Failure)) throw failure;
  if (!("data" in own)) main.replaceChildren();
  if (failure.status === 403) return showState("", "refused", [`Refused: ${failure.message}. `, link("contexts", {}, "See your contexts")]);
  if (failure.status === 0) return showState("bad", "disconnected", `${failure.message} Trying again.`);
  const isOfAddress = [400, 409].includes(failure.status);
  const afresh = { ...own.parameters, cursor: null, contexts: null, from: null };
  const way = isOfAddress && link(own.name, own.parameters.cursor || own.parameters.contexts ? afresh : {}, "Start this view afresh");
  showState("bad", isOfAddress ? "out of date" : "unavailable", [failure.message, ". ", way]);
}

function askForToken(failure) {
  showState("", "signed out", failure.status === 403 ? `Refused: ${failure.message}.` : token.get() && "That token is wrong.");
  token.forget();
  session.status = null;
  main.replaceChildren();
  document.querySelector("nav").replaceChildren();
  delete visit.data;
  byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function showState(tone, state, notice = null) {
  byId("state").className = `pill ${tone}`;
  patch(byId("state"), state);
  patch(byId("notice"), notice);
  byId("notice").hidden = !notice;
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  byId("token").blur(); // once hidden, it would keep the focus and swallow keys until the next frame
  event.currentTarget.reset();
  refresh();
});
byId("sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  go("search", { q: event.currentTarget.elements.q.value });
});
addEventListener("keydown", (event) => {
  const isTyping = event.target.closest?.("input:not([type=checkbox]), textarea, select");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = main.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`);
  if (event.key === "/") byId("search").elements.q.focus();
  else if (control) control.click();
  else return;
  event.preventDefault();
});
// The second click of a double click could meet the next item, or the button that undoes the first.
function ignoreRepeatedClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not([aria-pressed])")) return;
  event.stopPropagation();
  event.preventDefault();
}
main.addEventListener("click", ignoreRepeatedClick, { capture: true });
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", enter);
session.refresh = refresh;
enter();
