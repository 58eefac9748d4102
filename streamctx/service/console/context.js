// One context: its progress, rates, agreement, calibration, results, people and rules.

import { get } from "./api.js";
import { html } from "./dom.js";
import { count, counted, percent } from "./format.js";
import { card, estimate, figures, heading, link, name, note, pill, rateBar, table, whole } from "./parts.js";
import { history, loadHistory } from "./history.js";
import { isQuestion } from "./questions.js";
import { rules } from "./rules.js";
import { annotatorsTable, escalatedLink, expectedResults, itemsTable, leaderboard, progressBar } from "./tables.js";
import { LABEL_TYPES } from "./label-types.js";

const ROWS = 10;

export const context = {
  title: (parameters) => parameters.context,

  async load({ context: wanted = "" }) {
    const [summary] = wanted.trim() ? (await get("contexts", { context: wanted })).contexts : [];
    if (!summary) return null;
    const [{ posteriors }, { annotators }, changes] = await Promise.all([
      get("posteriors", { context: wanted, order: LABEL_TYPES[summary.type].results.order, limit: ROWS }),
      get("annotators", { context: wanted, order: "flagged", limit: ROWS }),
      loadHistory({ context: wanted }),
    ]);
    return { summary, posteriors, annotators, changes };
  },

  render({ summary, posteriors, annotators, changes }) {
    const state = summary.closed ? pill("", "closed") : summary.converged ? pill("good", "converged") : pill("first", "sweeping");
    const everyone = link("annotators", { context: summary.context }, "All");
    const byTag = LABEL_TYPES[summary.type].hasMeans && !isQuestion(summary) && link("difference", { context: summary.context }, "Compare by tag");
    return [
      heading("Context", whole(summary.context), pill("", summary.type), state, byTag),
      progress(summary),
      summary.rates && rates(summary),
      quality(summary),
      results(summary, posteriors),
      card({ id: "annotators", title: "Flagged and least trusted", wide: true, aside: everyone }, annotatorsTable(annotators, "Nobody has labelled here yet.")),
      rules(summary),
      history(changes),
    ];
  },
};

function progress(summary) {
  const { context, statuses } = summary;
  const items = (status) => link("items", { context, status }, count(statuses[status]));
  const queues = Object.entries({ escalated: "Review escalated", uncertain: "Review uncertain", ...(summary.rates && !isQuestion(summary) && { audit: "Audit" }) });
  return card(
    { id: "progress", title: "Progress", wide: true, aside: !summary.closed && queues.map(([queue, words]) => link("review", { queue, context }, words)) },
    html("div", { class: "range" }, progressBar(summary)),
    figures(
      ["Settled", items("settled"), `${percent(statuses.settled / expectedResults(summary))} of ${counted(expectedResults(summary), isQuestion(summary) ? "result" : "item")}`],
      ["Escalated", escalatedLink(summary), "wait for a reviewer"],
      ["Open", items("open"), "need more labels"],
      summary.n_unlabelled && ["Not started", count(summary.n_unlabelled), "have no label yet"],
      ["Labels", count(summary.n_labels), `by ${counted(summary.n_annotators, "annotator")}`],
      ["Gold", link("items", { context, flag: "gold" }, count(summary.n_gold)), `${count(summary.n_sampled ?? 0)} from audits`],
      summary.n_ignored && ["Ignored", count(summary.n_ignored), "do not fit its type or classes"],
    ),
  );
}

function rates(summary) {
  const order = LABEL_TYPES[summary.type].hasOrderedClasses ? summary.settings?.classes?.map(String) : null;
  const classes = Object.entries(summary.rates).sort(([a], [b]) => (order ? order.indexOf(a) - order.indexOf(b) : 0));
  const columns = [
    ["Class", ([each]) => name(each), "subject"],
    ["Share of items", ([, rate]) => estimate(rate)],
    ["Range", ([, rate]) => rateBar(rate), "range"],
  ];
  const audit = link("review", { queue: "audit", context: summary.context }, summary.n_sampled ? "A further audit" : "An audit");
  return card(
    { id: "rates", title: "Rates", aside: summary.rates_corrected ? pill("good", "corrected") : pill("second", "uncorrected") },
    table(classes, columns, { key: ([each]) => each }),
    summary.rates_corrected
      ? note(`Corrected by ${counted(summary.n_sampled, "audited item")}. Each range is a 90% interval.`)
      : note("These inherit any bias that the annotators share. ", audit, " corrects them."),
    summary.n_sampled > 0 && summary.n_unaudited > 0 && note(`No audit covers ${counted(summary.n_unaudited, "item")}.`),
  );
}

function quality({ alpha, agreement, difficulty, calibration, rates: hasClasses, n_components: sets }) {
  const known = (value, row) => value !== undefined && row;
  const rows = [
    known(alpha, ["Krippendorff's α", alpha?.toFixed(2), "0 is chance, 1 is full agreement"]),
    known(agreement, ["Agreement", percent(agreement), "of two labels of one item"]),
    known(difficulty, ["Difficulty", percent(difficulty), "of the labels is error or noise"]),
    known(sets, ["Connected sets", count(sets), "scores compare only within one"]),
    ...(calibration
      ? [
          ["Accuracy on gold", percent(calibration.accuracy), `of ${counted(calibration.n_items, "item")}, each judged without its own`],
          ["Calibration error", percent(calibration.ece), "between confidence and accuracy"],
          ["Log loss", calibration.log_loss.toFixed(2), "on gold; lower is better"],
        ]
      : []),
  ].filter(Boolean);
  return card(
    { id: "quality", title: "Agreement and calibration", wide: !hasClasses },
    rows.length ? figures(...rows) : note("There is too little to go by yet."),
    hasClasses && !calibration && note("Calibration is measured once some labelled items have gold."),
  );
}

function results({ context, type }, posteriors) {
  const { title, order, subject, note: remark } = LABEL_TYPES[type].results;
  const empty = "Nothing has a label yet.";
  return card(
    { id: "items", title, wide: true, aside: link("items", { context, order }, "All") },
    order === "score" ? leaderboard(posteriors, empty, { title: subject }) : itemsTable(posteriors, empty, { withContext: false }),
    remark && posteriors.length > 0 && note(remark),
  );
}
