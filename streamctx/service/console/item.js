// One item: what it is, its posterior, who said what, and giving it gold. The review queue shows the same.

import { get } from "./api.js";
import { html } from "./dom.js";
import { count, percent } from "./format.js";
import { MOST_KEYED, answerForm, giveGold } from "./gold.js";
import { history, loadHistory } from "./history.js";
import { displayOf } from "./label-types.js";
import { media } from "./media.js";
import {
  PAGE, annotatorLink, bar, card, contextLink, heading, isWebAddress, keyed, muted, name, note, outwardLink, pager, readOnly, table, whole,
} from "./parts.js";
import { asOneItem, contextOfCards, inWords, isQuestion } from "./questions.js";
import { act, canReview } from "./session.js";
import { flagPills, givenLabel, labelKey, skill, statusPills, trust } from "./tables.js";

const MOST_CARDS = 1000;
const MOST_ROWS = 10000; // of all a question's options

/** All that is known of an item, given its context's card; `null` if nothing is. */
export async function loadItem(summary, item, cursor) {
  const about = { context: summary.context, item };
  const ofOptions = isQuestion(summary) && { limit: MOST_ROWS };
  const [{ posteriors }, labels, described, allGold, { annotators }] = await Promise.all([
    get("posteriors", { ...about, ...ofOptions }),
    get("labels", { ...about, cursor, limit: PAGE, ...ofOptions }),
    get("labels", { ...about, op: "item" }),
    get("labels", { ...about, op: "gold", ...ofOptions }),
    get("annotators", { ...about, context: contextOfCards(summary), order: "labels", limit: MOST_CARDS }),
  ]);
  const gold = allGold.labels.filter((each) => each.item !== undefined); // and not that of the composites that it is a part of
  const own = ofOptions ? asOneItem(summary, posteriors, labels, gold) : { posterior: posteriors[0], labels, gold: gold[0] };
  const [description] = described.labels;
  return own.posterior || description || labels.labels.length ? { ...about, summary, annotators, description, ...own } : null;
}

export const item = {
  title: (parameters) => parameters.item,

  async load({ context = "", item: wanted = "", cursor }) {
    const [summary] = context.trim() && wanted.trim() ? (await get("contexts", { context })).contexts : [];
    if (!summary) return null;
    const [known, changes] = await Promise.all([loadItem(summary, wanted, cursor), loadHistory({ context, item: wanted })]);
    return known && { ...known, changes };
  },

  render(known, parameters) {
    const give = (label) =>
      act(async () => {
        await giveGold(known, label, { seen: known.gold?.time, sampled: known.gold?.sampled });
        return label === null ? "The gold is withdrawn." : "The answer is saved as gold.";
      });
    const withdraw = known.gold && canReview() && keyed(null, () => give(null), "Withdraw the gold");
    return [
      heading("Item", whole(known.item), muted("in ", contextLink(known.context))),
      content(known),
      verdict(known, answerForm(known, give), withdraw),
      votes(known, pager("item", parameters, known.labels.next)),
      history(known.changes),
    ];
  },
};

/** The item's text, its image or sound, and its link. A name that is itself an address serves as its link. */
export function content(known) {
  const { item: own, description, summary } = known;
  if (displayOf(summary).content) return displayOf(summary).content(known);
  const url = description?.url ?? (isWebAddress(own) ? own : null);
  if (!url && !description?.text) return null;
  return card(
    { id: "content", wide: true },
    description?.text && html("p", { class: "text large" }, whole(description.text)),
    url && media(url),
    url && html("p", {}, outwardLink(url)),
  );
}

export function verdict({ posterior, summary }, ...controls) {
  const likeliest = Object.entries(posterior?.probabilities ?? {}).sort((a, b) => b[1] - a[1]).slice(0, MOST_KEYED);
  const votesFor = (each) => (Object.hasOwn(posterior.votes, each) ? posterior.votes[each] : 0);
  const columns = [
    ["Class", ([each]) => name(each), "subject"],
    ["Probability", ([, p]) => html("span", { class: "nowrap" }, bar(["first", 0, p]), percent(p))],
    ["Votes", ([each]) => count(votesFor(each)), "number"],
  ];
  return card(
    { id: "verdict", title: displayOf(summary).answerTitle, aside: posterior && html("span", {}, statusPills(posterior)) },
    posterior ? html("p", { class: "large", id: "answer" }, displayOf(summary).answer(posterior, true)) : note("It has no label yet."),
    likeliest.length > 1 && table(likeliest, columns, { key: ([each]) => each }),
    summary.closed ? note("Its context is closed, so it takes no gold.") : controls,
    readOnly(),
  );
}

export function votes(known, ...after) {
  const { labels, annotators, posterior } = known;
  const cards = new Map(annotators.map((each) => [each.annotator, each]));
  const of = (show) => (message) => (cards.has(message.annotator) ? show(cards.get(message.annotator)) : null);
  const said = (message) => (isQuestion(known.summary) && message.label ? inWords(message.label) : givenLabel(message, { inFull: true, known }));
  const byTrust = labels.labels.toSorted((a, b) => (cards.get(b.annotator)?.trust ?? 0) - (cards.get(a.annotator)?.trust ?? 0));
  const columns = [
    ["Annotator", (message) => [annotatorLink(message.annotator), of(flagPills)(message)], "subject"],
    ["Said", (message) => html("span", { class: "said" }, said(message))],
    ...(byTrust.some((message) => message.sample) ? [["Sample", (message) => message.sample]] : []),
    ["Trust", of(trust)],
    !isQuestion(known.summary) && ["Accuracy here", of(skill)],
  ];
  return card(
    { id: "votes", title: "Who said what", aside: labels.next && posterior && muted(`${PAGE} of ${count(posterior.n_labels)}`) },
    table(byTrust, columns, { key: labelKey, empty: "No label counts toward it." }),
    after,
  );
}
