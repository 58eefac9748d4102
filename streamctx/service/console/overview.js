// The first view: totals, plots, and the top of each list.

import { get } from "./api.js";
import { html, svg } from "./dom.js";
import { count, counted, moment, percent } from "./format.js";
import { card, figures, link, muted, note, table, whole } from "./parts.js";
import { LONGEST, linearAxis, logAxis, plot } from "./plot.js";
import { session } from "./session.js";
import { annotatorsTable, contextsTable, itemsTable } from "./tables.js";

const ROWS = 6;

let samples = [];
let latest = null;

/** Add a sample of the rates since the last status. Counters start again when an instance does. */
export function record(status) {
  const time = performance.now() / 1000;
  if (latest && time - latest.time < 0.5) return;
  if (latest?.instances === status.instances) {
    const rate = (counter) => Math.max(0, status[counter] - latest[counter]) / (time - latest.time);
    samples.push({ time, labels: rate("accepted"), posteriors: rate("published"), residual: status.residual });
  }
  samples = samples.filter((sample) => time - sample.time <= LONGEST);
  latest = { ...status, time };
}

export const overview = {
  title: () => "Overview",

  async load() {
    const [{ contexts }, { annotators }, { posteriors }] = await Promise.all([
      get("contexts", { order: "labels", limit: ROWS }),
      get("annotators", { order: "flagged", limit: ROWS }),
      get("posteriors", { order: "doubt", closed: false, limit: ROWS }),
    ]);
    return { contexts, annotators, posteriors };
  },

  render({ contexts, annotators, posteriors }) {
    const { status } = session;
    return [
      html("h1", { class: "unseen" }, "Overview"),
      card({ id: "totals", wide: true }, totals(status)),
      plots(status),
      card(
        { id: "contexts", title: "Largest contexts", wide: true, aside: link("contexts", {}, `All ${count(status.n_contexts)}`) },
        contextsTable(contexts, ["No labels yet. Try ", html("code", {}, `streamctx send labels.csv --url ${ownAddress()}`)]),
      ),
      card(
        { id: "annotators", title: "Flagged and least trusted", aside: link("annotators", {}, `All ${count(status.n_annotators)}`) },
        annotatorsTable(annotators, "No annotators yet.", { brief: true }),
      ),
      card(
        { id: "items", title: "Least certain items", aside: link("review", { queue: "uncertain" }, "Review them") },
        itemsTable(posteriors, "No items yet."),
      ),
      status.rejected > 0 && rejections(status),
    ];
  },
};

const ownAddress = () => new URL(".", location.href).href.replace(/\/$/, "");

function totals(status) {
  const { statuses, n_flagged: flagged } = status;
  const showReasons = () => document.getElementById("rejections").scrollIntoView();
  return figures(
    ["Labels", count(status.n_labels), `${status.model} model, ${counted(status.instances, "instance")}`],
    ["Items", link("items", {}, count(status.n_items)), `in ${counted(status.n_contexts, "context")}`],
    ["Settled", percent(statuses.settled / status.n_items), `${count(statuses.open)} still open`],
    ["Escalated", link("items", { status: "escalated" }, count(statuses.escalated)), "wait for a reviewer"],
    ["Flagged", link("annotators", { flag: "any" }, count(flagged)), `of ${counted(status.n_annotators, "annotator")}`],
    ["Lag", count(status.lag), "records wait to be read"],
    ["Rejected", status.rejected ? html("button", { class: "link", onclick: showReasons }, count(status.rejected)) : "0", "since the last start"],
  );
}

function plots(status) {
  const last = samples.at(-1);
  const key = (tone, words, value) => html("span", { class: `key muted ${tone}` }, words, " ", html("b", {}, value));
  const rate = (counter) => (last ? `${count(last[counter])}/s` : "–");
  const drawn = (id, label, ...rest) =>
    svg("svg", { id, class: "plot", role: "img", "aria-label": label }, plot(document.getElementById(id), samples, ...rest));
  const rates = linearAxis(samples.flatMap((sample) => [sample.labels, sample.posteriors]));
  return [
    card(
      { id: "flow", title: "Throughput", aside: [key("first", "labels in", rate("labels")), key("second", "results out", rate("posteriors"))] },
      drawn("throughput", "Labels and results a second, over time", { second: "posteriors", first: "labels" }, rates),
      note("A result goes out when an item gets a label, or when what is learned of its annotators moves it."),
    ),
    card(
      { id: "fit", title: "Convergence", aside: [key("first", "residual", status.residual ? status.residual.toExponential(1) : "0"), key("limit", "tolerance")] },
      drawn("convergence", "The largest residual, over time", { first: "residual" }, logAxis(status.tolerance), status.tolerance),
      note("The residual is the most that any probability may still move. Under the tolerance, the fit has converged."),
    ),
  ];
}

const rejections = ({ rejections: reasons }) =>
  card(
    { id: "rejections", title: "Why input was rejected", wide: true, aside: muted("the latest reasons") },
    table(
      reasons,
      [
        ["Reason", (each) => whole(each.reason), "subject"],
        ["Source", (each) => whole(each.source)],
        ["Times", (each) => count(each.count), "number"],
        ["Last", (each) => muted(moment(each.time))],
      ],
      { key: (each) => [each.reason, each.source], empty: "None is on record." },
    ),
  );
