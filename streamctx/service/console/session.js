// What views share: the address, what the token may do, and acting on the daemon.

import { Failure, query } from "./api.js";
import { byId, html, patch } from "./dom.js";
import { shortened } from "./format.js";

/** `status` is the daemon's last, and `refresh` loads the view again. The main loop keeps both. */
export const session = { status: null, refresh: async () => {} };

export const canWrite = () => session.status?.can === "write";

export const isReviewer = () => session.status?.can === "review";

export const canReview = () => canWrite() || isReviewer();

export const address = (view, parameters = {}) => `#/${view}${query(parameters)}`;

/** The view that the address names, and its parameters. */
export function place() {
  const [, view, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view, parameters: Object.fromEntries(new URLSearchParams(search)) };
}

/** Open a view, afresh if it is the one on the screen. */
export function go(view, parameters) {
  const before = location.hash;
  location.hash = address(view, parameters);
  if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
}

const OUTCOME_SHOWN = 5000; // ms
const AFTER_A_FAILURE = 1000; // ms in which actions are ignored, as they were meant for what was to come next

const failures = new Map(); // by subject. Each stays until its subject succeeds, it is dismissed, or the view changes.
let fading = null;
let isBusy = false;

function tell(words) {
  clearTimeout(fading);
  const dismiss = html("button", { type: "button", class: "link", onclick: clearOutcomes }, "Dismiss");
  const failed = failures.size > 0 && html("p", { class: "bad" }, [...failures.values()].map((each) => html("span", {}, each)), dismiss);
  patch(byId("outcome"), words && html("p", { class: "good" }, words), failed);
  if (words) fading = setTimeout(tell, OUTCOME_SHOWN);
}

export function clearOutcomes() {
  failures.clear();
  tell(null);
}

function setBusy(state) {
  isBusy = state;
  document.querySelector("main").ariaBusy = state;
}

/**
 * Run an action, show its result, say what it returns, and tell whether it succeeded. Until then, other actions are
 * ignored: whoever asked for one had not yet seen what it would act on. A failure is told of its `subject`.
 */
export async function act(action, subject = "") {
  if (isBusy) return false;
  setBusy(true);
  try {
    const outcome = await action();
    failures.delete(subject);
    await session.refresh();
    tell(outcome);
    setBusy(false);
    return true;
  } catch (error) {
    const isUncertain = error.status === 0 || error.status >= 500;
    failures.set(subject, [subject && [html("bdi", {}, shortened(subject)), ": "], `${isUncertain ? "May not be saved" : "Not saved"}: ${error.message}`]);
    tell(null);
    Promise.allSettled([session.refresh(), new Promise((resolve) => setTimeout(resolve, AFTER_A_FAILURE))]).then(() => setBusy(false));
    if (![Failure, SyntaxError, RangeError].some((kind) => error instanceof kind)) reportError(error);
    return false;
  }
}
