// A question, as one item whose options are ticked. The daemon keeps each option as a context of its own.

import { html } from "./dom.js";
import { percent } from "./format.js";
import { bar, muted, name, table } from "./parts.js";
import { canReview, session } from "./session.js";

const KEYED_OPTIONS = 9;
const STATUSES = ["escalated", "open", "settled"]; // a question has the first that any option has

export const isQuestion = (summary) => Boolean(summary.settings?.options?.length);

/** A context in which those who label an item have cards. A question has none, but each list answers all its options. */
export const contextOfCards = (summary) => (isQuestion(summary) ? `${summary.context}/${summary.settings.options[0]}` : summary.context);

const optionOf = (question, { context }) => context.slice(question.length + 1);

const isYes = (message) => message.label === "yes";

/** Join what an item has in a question's options: its posteriors, each annotator's labels, and its gold. */
export function asOneItem({ context: question, settings }, posteriors, labels, gold) {
  const places = new Map(settings.options.map((option, at) => [option, at]));
  const ticked = (messages) => messages.filter(isYes).map((each) => optionOf(question, each)).sort((a, b) => places.get(a) - places.get(b));
  const joined = (own) => ({ ...own[0], context: question, label: own.every((each) => each.label === null) ? null : ticked(own) });
  const ofOptions = posteriors.filter(({ context }) => context !== question);
  const posterior = ofOptions.length > 0 && {
    label: ticked(ofOptions),
    chances: new Map(ofOptions.map((each) => [optionOf(question, each), each.probabilities.yes])),
    status: STATUSES.find((status) => ofOptions.some((each) => each.status === status)),
    flags: ofOptions.every((each) => each.flags.includes("gold")) ? ["gold"] : [],
  };
  const byAnnotator = Map.groupBy(labels.labels, ({ annotator, sample }) => JSON.stringify([annotator, sample]));
  return {
    posterior: posterior || undefined,
    labels: { labels: [...byAnnotator.values()].map(joined), next: null },
    gold: gold.length ? { ...joined(gold), time: gold.map((each) => each.time).sort().at(-1) } : undefined,
  };
}

let draft = {}; // the item on the screen, and its ticks, which stay as they were shown until the reviewer changes them

function ticksOf({ context, item, posterior }) {
  const key = JSON.stringify([context, item]);
  if (draft.key !== key) draft = { key, ticks: new Set(posterior?.label) };
  return draft.ticks;
}

function goldForm(known, give) {
  const ticks = ticksOf(known);
  const chance = (option) => known.posterior?.chances.get(option);

  function box(option, at) {
    const key = at < KEYED_OPTIONS && String(at + 1);
    const onchange = () => {
      if (!ticks.delete(option)) ticks.add(option);
      session.refresh();
    };
    const input = html("input", { type: "checkbox", checked: ticks.has(option), disabled: !canReview(), "aria-keyshortcuts": key, onchange });
    return html("label", {}, key && html("kbd", {}, key), input, " ", name(option));
  }

  const columns = [
    ["Option", box, "subject"],
    ["Probability", (option) => chance(option) !== undefined && html("span", { class: "nowrap" }, bar(["first", 0, chance(option)]), percent(chance(option)))],
  ];
  return html(
    "div",
    { id: "answering", "data-key": draft.key },
    table(known.summary.settings.options, columns, { key: (option) => option }),
    canReview() && html("div", { class: "row" }, html("button", { type: "button", onclick: () => give([...ticks]) }, "Save the ticks as gold")),
  );
}

export const inWords = (options) => (options.length ? options.map((option, at) => [at ? ", " : "", name(option)]) : muted("none"));

/** What differs from the usual display of a label type. */
export const display = {
  goldBox: null,
  goldForm,
  accepted: (known) => [...ticksOf(known)],
  onGold: () => void (draft = {}),
  answer: ({ label }) => html("b", {}, inWords(label)),
};
