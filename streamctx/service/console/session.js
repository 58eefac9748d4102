// What views share: the address, what the token may do, and acting on the daemon.

import { Failure, query } from "./api.js";
import { byId, html, patch } from "./dom.js";

/** `status` is the daemon's last, and `refresh` loads the view again. The main loop keeps both. */
export const session = { status: null, refresh: async () => {} };

export const canWrite = () => session.status?.can === "write";

export const address = (view, parameters = {}) => `#/${view}${query(parameters)}`;

/** The view that the address names, and its parameters. */
export function place() {
  const [, view, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view, parameters: Object.fromEntries(new URLSearchParams(search)) };
}

export function go(view, parameters) {
  location.hash = address(view, parameters);
}

const OUTCOME_SHOWN = 5000; // ms, unless it is a failure
let work = Promise.resolve();
let fading = null;

export function tell(words, tone = "good") {
  clearTimeout(fading);
  patch(byId("outcome"), words && html("p", { class: tone }, words));
  if (words && tone === "good") fading = setTimeout(tell, OUTCOME_SHOWN);
}

/**
 * Run an action, say what it returns, and show its result. Actions wait for those before them, so keys that are
 * pressed ahead are neither lost nor taken for an earlier item. They are dropped if the view has changed meanwhile.
 */
export function act(action) {
  const view = location.hash;
  work = work.then(async () => {
    if (view !== location.hash) return;
    try {
      const outcome = await action();
      await session.refresh();
      tell(outcome);
    } catch (error) {
      tell(error.status === 0 ? `${error.message} This may not have been saved.` : `Not saved: ${error.message}`, "bad");
      if (!(error instanceof Failure || error instanceof SyntaxError)) reportError(error);
    }
  });
}
