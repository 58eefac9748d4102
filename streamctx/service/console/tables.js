// Tables of contexts, annotators, items and labels.

import { html } from "./dom.js";
import { count, moment, percent, rounded } from "./format.js";
import { annotatorLink, bar, contextLink, estimate, itemLink, link, muted, name, pill, table, whole } from "./parts.js";
import { LABEL_TYPES } from "./label-types.js";

const STATUS_TONES = { open: "", settled: "good", escalated: "second" };

export const flagPills = (card) => card.flags.map((flag) => pill(flag === "excluded" ? "" : "bad", flag));

export const statusPills = (posterior) => [
  pill(STATUS_TONES[posterior.status], posterior.status),
  posterior.flags.map((flag) => pill(flag === "gold" ? "first" : "second", flag.replace("_", " the "))),
];

export const trust = (card) =>
  html("span", { class: "nowrap" }, bar([card.flags.length ? "bad" : "first", 0, card.trust]), card.trust.toFixed(2));

export const itemsOf = (card) => card.n_items + (card.n_unlabelled ?? 0);

/** The results that a context is to have. A question has one for each item and option. */
export const expectedResults = (card) => itemsOf(card) * (card.settings?.options?.length || 1);

export function progressBar(card) {
  const [settled, escalated] = ["settled", "escalated"].map((status) => card.statuses[status] / (expectedResults(card) || 1));
  return bar(["good", 0, settled], ["second", settled, settled + escalated]);
}

export const contextsTable = (cards, empty) =>
  table(
    cards,
    [
      ["Context", (card) => [contextLink(card.context), card.closed && pill("", "closed")], "subject"],
      ["Type", (card) => card.type],
      ["Items", (card) => count(itemsOf(card)), "number"],
      ["Labels", (card) => count(card.n_labels), "number"],
      ["Annotators", (card) => count(card.n_annotators), "number"],
      ["Settled", (card) => html("span", { class: "nowrap" }, progressBar(card), percent(card.statuses.settled / expectedResults(card)))],
      ["Escalated", (card) => escalatedLink(card), "number"],
      ["Agreement α", (card) => card.alpha?.toFixed(2) ?? "–", "number"],
    ],
    { key: (card) => card.context, empty },
  );

export const escalatedLink = ({ context, statuses }) =>
  statuses.escalated ? link("items", { context, status: "escalated" }, count(statuses.escalated)) : "0";

export const skill = (card) =>
  card.accuracy ? estimate(card.accuracy) : card.noise === undefined ? "–" : `noise ${rounded(card.noise, card.noise)}`;

export const annotatorsTable = (cards, empty, { brief = false } = {}) =>
  table(
    cards,
    [
      ["Annotator", (card) => [annotatorLink(card.annotator), flagPills(card)], "subject"],
      ["Trust", trust],
      ["Accuracy", skill],
      cards.some((card) => card.recall) && ["Precision", (card) => estimate(card.precision)],
      cards.some((card) => card.recall) && ["Recall", (card) => estimate(card.recall)],
      !brief && ["Recent", (card) => estimate(card.recent_accuracy)],
      !brief && ["On gold", (card) => estimate(card.gold_accuracy)],
      ["Labels", (card) => count(card.n_labels), "number"],
    ],
    { key: (card) => card.annotator, empty },
  );

/** An item's likeliest answer, and how sure it is. */
const answer = (posterior) => LABEL_TYPES[posterior.type].answer(posterior, false);

export const itemsTable = (posteriors, empty, { withContext = true } = {}) =>
  table(
    posteriors,
    [
      ["Item", (posterior) => [itemLink(posterior), withContext && html("div", { class: "muted" }, name(posterior.context))], "subject"],
      ["Answer", (posterior) => answer(posterior)],
      ["Labels", (posterior) => count(posterior.n_labels), "number"],
      ["Status", statusPills],
    ],
    { key: ({ context, item }) => [context, item], empty },
  );

/** Items from the highest score down, each drawn on one scale. `before` counts those on earlier pages. */
export function leaderboard(posteriors, empty, { before = 0, title = "Item" } = {}) {
  const score = (posterior) => posterior.mean ?? posterior.label;
  const ends = (posterior) => [-1, 1].map((side) => score(posterior) + side * (posterior.stddev ?? 0));
  const [least, most] = [Math.min, Math.max].map((pick) => pick(...posteriors.flatMap(ends)));
  const drawn = (posterior) => {
    const [from, to] = ends(posterior).map((end) => 0.02 + (0.96 * (end - least)) / (most - least || 1));
    return bar(["first", from - 0.02, to + 0.02]);
  };
  return table(
    posteriors,
    [
      [title, (posterior, at) => [muted(`${count(before + at + 1)}. `), itemLink(posterior)], "subject"],
      ["Score", (posterior) => answer(posterior)],
      ["Range", drawn, "range"],
      posteriors.some(({ rank }) => rank) && ["Could rank", ({ rank }) => (rank ? [...new Set([rank.low, rank.high])].map(count).join("–") : "–"), "number"],
      ["Labels", (posterior) => count(posterior.n_labels), "number"],
      ["Status", statusPills],
    ],
    { key: (posterior) => posterior.item, empty },
  );
}

/** What one label says, exactly as it was given. */
export function givenLabel(message, { inFull = false, known = null } = {}) {
  const special = Object.values(LABEL_TYPES).map((type) => type.label(message, inFull, known)).find(Boolean);
  if (special) return special;
  if (message.label === null) return muted("skipped");
  return inFull ? html("span", { class: "text" }, whole(String(message.label))) : name(String(message.label));
}

export const labelKey = ({ context, item, left, right, prompt, annotator, sample }) => [context, item, left, right, prompt, annotator, sample];

export const labelsTable = (labels, empty) =>
  table(
    labels,
    [
      ["Item", (message) => (message.item === undefined ? muted("two items") : itemLink(message)), "subject"],
      ["Context", (message) => contextLink(message.context)],
      ["Label", (message) => givenLabel(message)],
      ["Time", (message) => muted(moment(message.time))],
    ],
    { key: labelKey, empty },
  );
