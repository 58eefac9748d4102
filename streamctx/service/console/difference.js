// Two values of a tag, side by side: the verdict, the intervals behind it, rates by that tag, and a way to audit it.

import { Failure, get } from "./api.js";
import { html } from "./dom.js";
import { count } from "./format.js";
import { bar, card, contextLink, estimate, field, heading, link, muted, name, note, pill, rateBar, table } from "./parts.js";
import { go } from "./session.js";

const SUGGESTING_ITEMS = 200; // whose tags the form offers
const FIELDS = { by: "Tag", a: "First value", b: "Second value", label: "Class, or none for the mean", pair_by: "Pair by tag" };
const OUTCOMES = { a: ["good", "decided"], b: ["good", "decided"], undecided: ["second", "undecided"] };

/** What the daemon answers or, if it refuses the question, its `reason`. */
const orReason = (asking) =>
  asking.catch((failure) => (failure instanceof Failure && failure.status === 400 ? { reason: failure.message } : Promise.reject(failure)));

const contrastOf = (given) => Object.fromEntries(Object.keys(FIELDS).map((key) => [key, given[key]]));

export const difference = {
  title: () => "Difference",

  async load(parameters) {
    const { context = "", by, a, b } = parameters;
    const [summary] = context.trim() ? (await get("contexts", { context })).contexts : [];
    if (!summary) return null;
    const [{ labels: described }, found, rates] = await Promise.all([
      get("labels", { context, op: "item", limit: SUGGESTING_ITEMS }),
      by && a && b && orReason(get("difference", { context, ...contrastOf(parameters) })),
      by && summary.rates && orReason(get("rates", { context, by })),
    ]);
    return { summary, tags: described.map((each) => each.tags ?? {}), found, rates };
  },

  render({ summary, tags, found, rates }, parameters) {
    return [
      heading("Difference", [name(parameters.by ?? "By tag")], muted("in ", contextLink(summary.context))),
      choice(summary, tags, rates, parameters),
      found && (found.reason ? refusal("difference", found) : result(found, summary)),
      rates && (rates.reason ? !found?.reason && refusal("rates", rates) : ratesByTag(rates, found?.label)),
    ];
  },
};

const refusal = (id, { reason }) => card({ id, wide: true }, html("p", { class: "empty" }, `${reason}.`));

function choice({ context, rates: classes, settings }, tags, rates, parameters) {
  const names = tags.flatMap(Object.keys);
  const values = Object.keys(rates?.rates ?? {}).concat(tags.flatMap((own) => (Object.hasOwn(own, parameters.by) ? own[parameters.by] : [])));
  const offers = { by: names, a: values, b: values, label: Object.keys(classes ?? {}), pair_by: names };
  const box = ([key, title]) =>
    field(title, [
      html("input", { name: key, value: parameters[key] ?? "", list: `offers-${key}`, required: key === "by", autocomplete: "off" }),
      html("datalist", { id: `offers-${key}` }, [...new Set(offers[key])].map((value) => html("option", { value }))),
    ]);
  const declared = Object.entries(settings?.differences ?? {}).map(([title, own]) => link("difference", { context, ...contrastOf(own) }, name(title)));

  function submit(event) {
    event.preventDefault();
    go("difference", { context, ...Object.fromEntries(new FormData(event.currentTarget)) });
  }

  return card(
    { id: "choice", title: "What to compare", wide: true, aside: declared },
    html("form", { onsubmit: submit }, html("fieldset", {}, Object.entries(FIELDS).map(box)), html("div", { class: "row" }, html("button", { class: "primary" }, "Compare"))),
    !names.length && !rates?.rates && note("Items get their tags from `item` messages, or from --tag-columns."),
  );
}

function result(found, { context, closed }) {
  const rows = [
    ["The judges alone", found.judged, "second"],
    found.mean !== undefined && ["Corrected by the audit", found, "first"],
    found.anytime && ["At every reading, for the verdict", found.anytime, "first"],
  ].filter(Boolean);
  const reach = 1.05 * Math.max(...rows.flatMap(([, own]) => [-own.low, own.high]));
  const place = (value) => 0.5 + value / (2 * reach);
  const [scale, digits] = found.label === undefined ? [1, { maximumSignificantDigits: 3 }] : [100, { minimumFractionDigits: 1, maximumFractionDigits: 1 }];
  const signed = (value) => (scale * value).toLocaleString("en", { signDisplay: "exceptZero", ...digits });
  const columns = [
    ["", ([title]) => title, "subject"],
    [found.label === undefined ? "Difference" : "Points", ([, own]) => signed(own.mean), "number"],
    ["90% interval", ([, own]) => `${signed(own.low)} to ${signed(own.high)}`, "number"],
    ["Around 0", ([, own, tone]) => bar([tone, place(own.low), place(own.high)], ["zero", 0.497, 0.503]), "range"],
  ];
  const side = (value, own) => [name(value), ` has ${count(own.n_items)} items, ${count(own.n_sampled)} audited. `];
  const audit = !closed && link("review", { queue: "audit", context, ...contrastOf(found) }, "Answer an audit");
  return card(
    { id: "difference", title: [name(found.b), " less ", name(found.a)], wide: true, aside: [audit, pill(...OUTCOMES[found.verdict])] },
    html("p", { class: "large", id: "conclusion" }, found.conclusion),
    table(rows, columns, { key: ([title]) => title }),
    note(side(found.a, found.of_a), side(found.b, found.of_b)),
    found.advice.map((line) => html("p", {}, line)),
  );
}

/** The rates of one class if there is a `label`, or else of all. */
function ratesByTag({ context, by, rates, n_items: items, n_sampled: sampled }, label) {
  const all = Object.entries(rates).flatMap(([value, own]) => Object.entries(own).map(([each, rate]) => ({ value, each, rate })));
  const rows = all.some(({ each }) => each === label) ? all.filter(({ each }) => each === label) : all;
  const columns = [
    ["Value", ({ value }) => link("items", { context, tag: `${by}=${value}` }, name(value)), "subject"],
    ["Class", ({ each }) => name(each)],
    ["Items", ({ value }) => count(items[value]), "number"],
    ["Audited", ({ value }) => count(sampled[value]), "number"],
    ["Rate", ({ rate }) => estimate(rate)],
    ["Range", ({ rate }) => rateBar(rate), "range"],
  ];
  return card(
    { id: "rates", title: ["Rates by ", name(by)], wide: true },
    table(rows, columns, { key: ({ value, each }) => [value, each] }),
    rows.some(({ rate }) => rate.low === undefined) && note("A rate with no range is only what the judges say. An audit corrects it."),
  );
}
