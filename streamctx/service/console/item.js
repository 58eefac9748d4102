// One item: what it is, its posterior, who said what, and giving it gold. The review queue shows the same.

import { get, send } from "./api.js";
import { html } from "./dom.js";
import { count, percent } from "./format.js";
import {
  PAGE, action, annotatorLink, bar, card, contextLink, heading, isWebAddress, muted, name, note, outwardLink, pager, readOnly, table, whole,
} from "./parts.js";
import { act, canWrite } from "./session.js";
import { answer, flagPills, givenLabel, labelKey, skill, statusPills, trust } from "./tables.js";
import { LABEL_TYPES } from "./label-types.js";

const KEYED_CLASSES = 9;
const MOST_CARDS = 1000;

/** All that is known of an item, given its context's card; `null` if nothing is. */
export async function loadItem(summary, item, cursor) {
  const about = { context: summary.context, item };
  const [{ posteriors }, labels, described, gold, { annotators }] = await Promise.all([
    get("posteriors", about),
    get("labels", { ...about, cursor, limit: PAGE }),
    get("labels", { ...about, op: "item" }),
    get("labels", { ...about, op: "gold" }),
    get("annotators", { ...about, order: "labels", limit: MOST_CARDS }),
  ]);
  const isOwn = (message) => message.context === summary.context; // and not one of its options'
  const known = { posterior: posteriors.find(isOwn), description: described.labels[0], gold: gold.labels.find((each) => isOwn(each) && each.item !== undefined) };
  return known.posterior || known.description || labels.labels.length ? { ...about, summary, labels, annotators, ...known } : null;
}

export async function giveGold({ context, item, summary }, label, sampled = false) {
  await send({ op: "gold", context, item, label, sampled });
  LABEL_TYPES[summary?.type]?.onGold();
}

export const item = {
  title: (parameters) => parameters.item,

  async load({ context = "", item: wanted = "", cursor }) {
    const [summary] = context.trim() && wanted.trim() ? (await get("contexts", { context })).contexts : [];
    return summary ? loadItem(summary, wanted, cursor) : null;
  },

  render(known, parameters) {
    const give = async (label) => {
      await giveGold(known, label, known.gold?.sampled);
      return label === null ? "The gold is withdrawn." : "The answer is saved as gold.";
    };
    const withdraw = known.gold && !known.summary.closed && action("Withdraw the gold", () => give(null));
    return [
      heading("Item", whole(known.item), muted("in ", contextLink(known.context))),
      content(known),
      verdict(known, answerForm(known, give), withdraw),
      votes(known, pager("item", parameters, known.labels.next)),
    ];
  },
};

/** The item's text and link. A name that is itself an address serves as its link. */
export function content(known) {
  const { item: own, description, summary } = known;
  if (LABEL_TYPES[summary.type].content) return LABEL_TYPES[summary.type].content(known);
  const url = description?.url ?? (isWebAddress(own) ? own : null);
  if (!url && !description?.text) return null;
  return card(
    { id: "content", wide: true },
    description?.text && html("p", { class: "text large" }, whole(description.text)),
    url && html("p", {}, outwardLink(url)),
  );
}

export function verdict({ posterior, summary }, ...controls) {
  const likeliest = Object.entries(posterior?.probabilities ?? {}).sort((a, b) => b[1] - a[1]).slice(0, KEYED_CLASSES);
  const votesFor = (each) => (Object.hasOwn(posterior.votes, each) ? posterior.votes[each] : 0);
  const columns = [
    ["Class", ([each]) => name(each), "subject"],
    ["Probability", ([, p]) => html("span", { class: "nowrap" }, bar(["first", 0, p]), percent(p))],
    ["Votes", ([each]) => count(votesFor(each)), "number"],
  ];
  return card(
    { id: "verdict", title: LABEL_TYPES[summary.type].answerTitle, aside: posterior && html("span", {}, statusPills(posterior)) },
    posterior ? html("p", { class: "large", id: "answer" }, answer(posterior, { inFull: true })) : note("It has no label yet."),
    likeliest.length > 1 && table(likeliest, columns, { key: ([each]) => each }),
    summary.closed ? note("Its context is closed, so it takes no gold.") : controls,
    readOnly(),
  );
}

export function votes(known, ...after) {
  const { labels, annotators, posterior } = known;
  const cards = new Map(annotators.map((each) => [each.annotator, each]));
  const of = (show) => (message) => (cards.has(message.annotator) ? show(cards.get(message.annotator)) : null);
  const byTrust = labels.labels.toSorted((a, b) => (cards.get(b.annotator)?.trust ?? 0) - (cards.get(a.annotator)?.trust ?? 0));
  const columns = [
    ["Annotator", (message) => [annotatorLink(message.annotator), of(flagPills)(message)], "subject"],
    ["Said", (message) => html("span", { class: "said" }, givenLabel(message, { inFull: true, known }))],
    ...(byTrust.some((message) => message.sample) ? [["Sample", (message) => message.sample]] : []),
    ["Trust", of(trust)],
    ["Accuracy here", of(skill)],
  ];
  return card(
    { id: "votes", title: "Who said what", aside: labels.next && posterior && muted(`${PAGE} of ${count(posterior.n_labels)}`) },
    table(byTrust, columns, { key: labelKey, empty: "No label counts toward it." }),
    after,
  );
}

/** The classes that have a key each: all of them in a fixed order, or of many the item's likeliest. */
export function keyedClasses({ summary, posterior }) {
  const given = Object.entries(posterior?.probabilities ?? {});
  const all = summary.settings?.classes?.map(String) ?? [...new Set([...Object.keys(summary.rates ?? {}), ...given.map(([each]) => each)])];
  return all.length <= KEYED_CLASSES ? all : given.sort((a, b) => b[1] - a[1]).slice(0, KEYED_CLASSES).map(([each]) => each);
}

/** The ways to answer: a button for each class, and a box for any other answer. `give` takes the label. */
export function answerForm(known, give, { withKeys = false } = {}) {
  const { summary, posterior } = known;
  const { goldPrompt, goldBox, goldForm } = LABEL_TYPES[summary.type];
  if (goldForm) return goldForm(known, give);
  if (!canWrite()) return null;
  const classes = keyedClasses(known);
  const button = (each, at) =>
    html("button", { type: "button", "data-key": each, onclick: () => act(() => give(each)) }, withKeys && html("kbd", {}, at + 1), name(each));

  function submit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    const { value } = form.elements.answer;
    if (!value.trim()) return;
    form.elements.answer.blur();
    act(async () => {
      const outcome = await give(value);
      form.reset();
      return outcome;
    });
  }

  function onKey(event) {
    if (event.key === "Escape") event.currentTarget.blur();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.currentTarget.form.requestSubmit();
  }

  const attributes = { name: "answer", "aria-label": goldPrompt, placeholder: goldPrompt, required: true, autocomplete: "off", onkeydown: onKey };
  const box = goldBox(attributes, posterior);
  const hasOthers = classes.length !== summary.settings?.classes?.length;
  return html(
    "form",
    { id: "answering", "data-key": JSON.stringify([known.context, known.item]), onsubmit: submit },
    html("h3", {}, "Give the right answer, as gold"),
    classes.length > 0 && html("div", { class: "row classes" }, classes.map(button)),
    hasOthers && html("div", { class: "row typed" }, box, html("button", {}, "Save")),
  );
}
