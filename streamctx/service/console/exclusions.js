// Excluding and including an annotator, and the evidence for an exclusion that began at a fall.

import { get, send } from "./api.js";
import { html } from "./dom.js";
import { counted, moment, percent } from "./format.js";
import { action, contextLink, name } from "./parts.js";

const MOST_JUDGED = 10000; // labels, which is the most that a page has

const rule = (words, { annotator, context }, message, outcome) =>
  action(words, async () => {
    const { outranked } = await send({ annotator, context: context ?? undefined, ...message });
    if (outranked) throw new RangeError("a ruling that is dated later outranks this one");
    return outcome;
  });

/** The button that excludes or includes the annotator of a card: in its context, or everywhere. */
export const rulingButton = (card, where) =>
  card.flags.includes("excluded")
    ? rule(`Include ${where}`, card, { op: "include" }, "Their labels count again.")
    : rule(`Exclude ${where}`, card, { op: "exclude" }, "Their labels are left out.");

/** A button for each context in which an annotator fell. It is for all only if no single context shows the fall. */
export function fallButtons(drifted) {
  const inContexts = drifted.filter((card) => card.context !== null);
  return (inContexts.length ? inContexts : drifted)
    .filter((card) => card.drifted_since && !card.flags.includes("excluded"))
    .map((card) =>
      rule(["Exclude since the fall, ", card.context === null ? "everywhere" : ["in ", name(card.context)]], card, { op: "exclude", since: card.drifted_since }, "Their labels since the fall are left out."),
    );
}

const judged = new Map(); // by ruling, since each costs a pass over the annotator's labels

/** The exclusions that began at some time, each with the labels that it splits. No card tells of excluded labels. */
export const loadFalls = (rulings) =>
  Promise.all(
    rulings.filter((ruling) => ruling.op === "exclude" && ruling.since).map(async (ruling) => {
      const [{ annotator, context }, key] = [ruling, JSON.stringify(ruling)];
      if (!judged.has(key)) judged.set(key, await get("labels", { annotator, context, excluded: true, order: "doubt", limit: MOST_JUDGED }));
      return { ...ruling, ...judged.get(key) };
    }),
  );

export function evidence({ context, since, labels, next }) {
  const agreement = (some) => `${percent(some.reduce((sum, { p_wrong: wrong }) => sum + 1 - wrong, 0) / some.length)} of ${counted(some.length, "label")}`;
  const { before = [], after = [] } = Object.groupBy(labels, ({ time }) => (Date.parse(time) < Date.parse(since) ? "before" : "after"));
  return html(
    "p",
    { class: "evidence" },
    `Their labels since ${moment(since)} are left out `,
    context === undefined ? "everywhere. " : ["in ", contextLink(context), ". "],
    !next && before.length > 0 && after.length > 0 && `The results agree with ${agreement(before)} before then, and ${agreement(after)} since.`,
  );
}
