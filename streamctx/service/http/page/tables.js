// The totals, and the rows of the three tables.

import { bar, count, html, muted, name, percent, pill, value } from "./dom.js";

const FOLD = { top: 5, bottom: 6 };

const cell = (...children) => html("td", {}, ...children);
const number = (...children) => html("td", { class: "number" }, ...children);
const row = (...cells) => html("tr", {}, ...cells);

export const emptyRow = (columns, words) => row(html("td", { class: "empty", colspan: columns }, words));

export function totals({ counts, n_annotators }) {
  const total = (title, text, tone = "") => html("div", {}, html("dt", {}, title), html("dd", { class: tone }, text));
  return [
    total("Labels", count(counts.labels)),
    total("Items", count(counts.items)),
    total("Settled", percent((counts.settled ?? 0) / counts.items)),
    total("Escalated", count(counts.escalated ?? 0)),
    total("Annotators", count(n_annotators)),
    total("Contexts", count(counts.contexts)),
    total("Lag", count(counts.lag)),
    total("Rejected", count(counts.rejected), counts.rejected ? "bad" : ""),
  ];
}

export function contextRow(card, focus) {
  const share = (status) => (card.statuses[status] ?? 0) / (card.n_items || 1);
  const classes = Object.entries(card.class_balance ?? {}).sort((a, b) => b[1] - a[1]);
  const balance = classes.slice(0, 3).flatMap(([label, p]) => [name(label), muted(` ${percent(p)}\u2002`)]);
  const button = html("button", { value: card.context, "aria-pressed": card.context === focus }, name(card.context));
  return row(
    cell(button),
    number(count(card.n_items)),
    number(count(card.n_labels)),
    number(count(card.n_annotators)),
    cell(bar(["settled", share("settled")], ["escalated", share("escalated")]), percent(share("settled"))),
    number(percent(card.difficulty)),
    number(percent(card.agreement)),
    cell(...balance, muted(classes.length > 3 ? "…" : classes.length ? "" : card.type)),
    number(card.calibration ? `${percent(card.calibration.accuracy)} of ${count(card.calibration.n_items)}` : "–"),
    cell(card.converged ? pill("good", "converged") : pill("first", "sweeping")),
  );
}

function annotatorRow(card) {
  const { accuracy, noise } = card;
  const skill = accuracy
    ? [percent(accuracy.mean), muted(` ${Math.round(100 * accuracy.low)}–${percent(accuracy.high)}`)]
    : [noise === undefined ? "–" : `noise ${value(noise)}`];
  return row(
    cell(name(card.annotator)),
    cell(bar([card.flags.length ? "bad" : "first", card.trust]), card.trust.toFixed(2)),
    number(...skill),
    number(count(card.n_labels)),
    cell(...card.flags.map((flag) => pill("bad", flag))),
  );
}

/** The ranking, which when folded shows only its two ends. */
export function annotatorRows(cards, folded) {
  const middle = cards.length - FOLD.top - FOLD.bottom;
  if (middle <= 1) return cards.map(annotatorRow);
  const button = html("button", { value: "fold" }, folded ? `show ${count(middle)} more` : "show fewer");
  const rows = (start, end) => cards.slice(start, end).map(annotatorRow);
  const fold = row(html("td", { class: "fold", colspan: 5 }, button));
  return [...rows(0, FOLD.top), fold, ...rows(folded ? -FOLD.bottom : FOLD.top)];
}

export function doubtRow({ posterior, labels }) {
  const real = posterior.stddev !== undefined;
  const votes = labels
    .toSorted((a, b) => (b[1] === posterior.label) - (a[1] === posterior.label))
    .map(([annotator, label]) => {
      const tone = real ? "" : label === posterior.label ? "first" : "second";
      return pill(tone, name(annotator), ": ", name(value(label)));
    });
  if (posterior.n_labels > labels.length) votes.push(muted(`and ${count(posterior.n_labels - labels.length)} more`));
  const certainty = real ? ` ± ${value(posterior.stddev)}` : ` ${percent(posterior.confidence)}`;
  const remarks = [posterior.status, ...posterior.flags].join(", ").replaceAll("_", " ");
  return row(
    cell(name(posterior.item), html("br"), muted(name(posterior.context))),
    cell(html("b", {}, name(value(posterior.label))), certainty, html("br"), muted(remarks)),
    html("td", { class: "votes" }, ...votes),
  );
}
