// One annotator: how they do, why they are flagged, what they said, and excluding them.

import { get } from "./api.js";
import { html } from "./dom.js";
import { evidence, fallButtons, loadFalls, rulingButton } from "./exclusions.js";
import { count, counted, moment, percent, rounded } from "./format.js";
import { history, loadHistory } from "./history.js";
import { PAGE, annotatorLink, card, contextLink, estimate, figures, heading, name, note, pager, pill, readOnly, table, whole } from "./parts.js";
import { flagPills, labelsTable } from "./tables.js";

const MEANINGS = {
  spam: "Their labels agree with the others' little better than chance, as if they were guessing or always gave one answer.",
  inverted: "They disagree with the others more than chance would. They may have misread the instructions.",
  duplicate: "They and another annotator nearly copy each other. Declare them a group to be sure that they count once.",
  drifted: "Their work has fallen toward guessing, or has begun to lean toward one answer, and has not recovered.",
  excluded: "Their labels are left out of the results. They are kept, and including the annotator restores them.",
};

export const annotator = {
  title: (parameters) => parameters.annotator,

  async load({ annotator: who = "", cursor, contexts }) {
    if (!who.trim()) return null;
    const [first, cards, labels, rulings, drifted, changes] = await Promise.all([
      get("annotators", { annotator: who, limit: 1 }),
      get("annotators", { annotator: who, cursor: contexts, limit: PAGE }),
      get("labels", { annotator: who, excluded: true, cursor, limit: PAGE }),
      get("labels", { annotator: who, op: "exclude" }),
      get("annotators", { annotator: who, flag: "drifted", limit: PAGE }),
      loadHistory({ annotator: who }),
    ]);
    const [overall] = first.annotators;
    return overall ? { overall, cards, labels, drifted: drifted.annotators, falls: await loadFalls(rulings.labels), changes } : null;
  },

  render({ overall, cards, labels, drifted, falls, changes }, parameters) {
    const inContexts = cards.annotators.filter((each) => each.context !== null);
    return [
      heading("Annotator", whole(overall.annotator), flagPills(overall)),
      card({ id: "scores", wide: true }, scores(overall)),
      standing(overall, inContexts, drifted, falls),
      card({ id: "contexts", title: "By context", wide: true }, byContext(inContexts), pager("annotator", parameters, cards.next, "contexts")),
      card({ id: "labels", title: "Their labels", wide: true }, labelsTable(labels.labels, "They have none."), pager("annotator", parameters, labels.next)),
      history(changes),
    ];
  },
};

function scores(overall) {
  const share = (title, value, meaning) => [title, percent(value?.mean), value ? `${percent(value.low)}–${percent(value.high)}, ${meaning}` : "not known"];
  return figures(
    ["Trust", overall.trust.toFixed(2), "from 0 to 1"],
    share("Accuracy", overall.accuracy, "overall"),
    share("Recent accuracy", overall.recent_accuracy, "last 100 labels"),
    share("On gold", overall.gold_accuracy, counted(overall.n_gold ?? 0, "label")),
    overall.consistency !== undefined && ["Consistency", percent(overall.consistency), "how often two samples agree"],
    overall.side_bias !== undefined && ["Side bias", overall.side_bias.toFixed(2), "log odds toward the left"],
    ["Labels", count(overall.n_labels), `and ${counted(overall.n_skips, "skip")}`],
  );
}

function standing(overall, inContexts, drifted, falls) {
  const details = {
    drifted: overall.drifted_since && ` It changed at about ${moment(overall.drifted_since)}.`,
    duplicate: overall.duplicate_of?.map((other, at) => [at ? ", " : " Their copies: ", annotatorLink(other)]),
  };
  const flags = [...new Set([overall, ...inContexts].flatMap((each) => each.flags))];
  const explain = (flag) => [
    html("dt", {}, pill(flag === "excluded" ? "" : "bad", flag)),
    html("dd", {}, MEANINGS[flag], overall.flags.includes(flag) ? details[flag] : " This holds only in the contexts marked below."),
  ];
  return card(
    { id: "flags", title: "Flags", wide: true },
    flags.length ? html("dl", { class: "terms" }, flags.map(explain)) : note("They have none."),
    falls.map(evidence),
    html("div", { class: "row" }, fallButtons(drifted), rulingButton(overall, "everywhere")),
    readOnly(),
  );
}

function byClass({ expertise, bias, noise, precision, recall }) {
  if (precision || recall) return [html("div", {}, "precision ", estimate(precision)), html("div", {}, "recall ", estimate(recall))];
  const classes = Object.entries(expertise ?? {}).map(([each, value]) => html("div", {}, name(each), ": ", estimate(value)));
  const offset = bias !== undefined && html("div", {}, `bias ${rounded(bias, noise)}, noise ${rounded(noise, noise)}`);
  return classes.length || offset ? [classes, offset] : "–";
}

const byContext = (cards) =>
  table(
    cards,
    [
      ["Context", (each) => [contextLink(each.context), flagPills(each)], "subject"],
      ["Labels", (each) => count(each.n_labels), "number"],
      ["Accuracy", (each) => estimate(each.accuracy)],
      ["Recent", (each) => estimate(each.recent_accuracy)],
      ["On gold", (each) => estimate(each.gold_accuracy)],
      ["In detail", byClass],
      ["", (each) => html("div", { class: "row" }, rulingButton(each, "here"))],
    ],
    { key: (each) => each.context, empty: "They have worked in none." },
  );
