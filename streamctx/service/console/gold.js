// Giving an item gold: the request, and the form with a key for each class.

import { put } from "./api.js";
import { html } from "./dom.js";
import { displayOf } from "./label-types.js";
import { keyed, name } from "./parts.js";
import { canReview } from "./session.js";

export const MOST_KEYED = 9; // classes

/** Give or withdraw gold, if the item still has that of the time `seen`, or still has none. Return its new time. */
export async function giveGold({ context, item, summary }, label, { seen = null, sampled = false }) {
  const { time } = await put("gold", {}, { context, item, label, seen, sampled });
  if (summary) displayOf(summary).onGold();
  return time;
}

/** Some names by their keys. One that is a digit has that key, and the others take the free ones in order. */
export function byKey(names) {
  const free = [..."123456789"].filter((key) => !names.includes(key));
  return names.map((each) => [/^\d$/.test(each) ? each : free.shift(), each]);
}

let onScreen = {}; // the item, and its classes by their keys, which stay as they were when it was first shown

/** The classes that have a key each: all of them in a fixed order, or of many the item's likeliest. */
function keyedClasses({ context, item, summary, posterior }) {
  if (onScreen.context === context && onScreen.item === item && onScreen.classes.length) return onScreen.classes;
  const likeliest = Object.entries(posterior?.probabilities ?? {}).sort((a, b) => b[1] - a[1]).map(([each]) => each);
  const all = summary.settings?.classes?.map(String) ?? [...new Set([...Object.keys(summary.rates ?? {}), ...likeliest])].sort();
  const fit = byKey(all).every(([key]) => key);
  onScreen = { context, item, classes: byKey(fit ? all : likeliest.slice(0, MOST_KEYED)) };
  return onScreen.classes;
}

/** The ways to answer: a button for each class, and a box for any other answer. `give` takes the label. */
export function answerForm(known, give, { withKeys = false } = {}) {
  const { summary, posterior } = known;
  const { goldPrompt, goldBox, goldForm } = displayOf(summary);
  if (goldForm) return goldForm(known, give);
  if (!canReview()) return null;
  const classes = keyedClasses(known);
  const button = ([key, each]) => keyed(withKeys && key, () => give(each), name(each));

  async function submit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    const { value } = form.elements.answer;
    form.elements.answer.blur();
    if (value.trim() && (await give(value))) form.reset();
  }

  function onKey(event) {
    if (event.key === "Escape") event.currentTarget.blur();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.currentTarget.form.requestSubmit();
  }

  const attributes = { name: "answer", "aria-label": goldPrompt, placeholder: goldPrompt, required: true, autocomplete: "off", onkeydown: onKey };
  const type = withKeys && keyed("e", ({ currentTarget }) => currentTarget.form.elements.answer.focus(), "Type one");
  const hasOthers = classes.length !== summary.settings?.classes?.length;
  return html(
    "form",
    { id: "answering", "data-key": JSON.stringify([known.context, known.item]), onsubmit: submit },
    html("h3", {}, "Give the right answer, as gold"),
    classes.length > 0 && html("div", { class: "row classes" }, classes.map(button)),
    hasOthers && html("div", { class: "row typed" }, type, goldBox(attributes, posterior), html("button", {}, "Save")),
  );
}
