// The review view: escalated, uncertain or audited items, one at a time, worked by keyboard.

import { get } from "./api.js";
import { html } from "./dom.js";
import { count, counted } from "./format.js";
import { answerForm } from "./gold.js";
import { content, verdict, votes } from "./item.js";
import { displayOf } from "./label-types.js";
import { PAGE, card, contextLink, heading, itemLink, keyed, link, muted, name, note, readOnly, table } from "./parts.js";
import { isQuestion } from "./questions.js";
import { AUDITED, Queue, keyOf } from "./queue.js";
import { act, address, canReview, isReviewer } from "./session.js";

const QUEUES = { escalated: "Escalated", uncertain: "Uncertain", audit: "Audit" };

let queue = null;

export const review = {
  title: () => "Review",
  subject: ({ known }) => known && keyOf(known),

  enter({ queue: wanted, context, pair_by: pairBy, status, flag, search, tag }) {
    const kind = Object.hasOwn(QUEUES, wanted) ? wanted : "escalated";
    queue = new Queue(kind, kind === "audit" ? { context, pair_by: pairBy } : { context, status: kind === "escalated" ? kind : status, flag, search, tag });
  },

  async load({ context }) {
    if (!context && (queue.isAudit || isReviewer())) return { choices: (await get("contexts", { order: "escalated", limit: PAGE })).contexts };
    return { known: await queue.load() };
  },

  render({ known, choices }, { queue: _, ...parameters }) {
    const { context, search, tag } = parameters;
    const tab = ([each, words]) => html("a", { href: address("review", { queue: each, context }), "aria-current": each === queue.kind && "page" }, words);
    const scope = [context && muted("in ", contextLink(context)), search && muted("matching ", name(search)), tag && muted("with ", name(tag))];
    const back = parameters.by && link("difference", parameters, "Back to the difference");
    const top = heading("", "Review", html("span", { class: "tabs" }, Object.entries(QUEUES).map(tab)), scope, back);
    if (choices) return [top, contextsToChoose(choices)];
    if (!known) return [top, end()];
    const give = (label) => queue.isCurrent(known) && act(() => queue.answer(known, label), known.item);
    return [
      top,
      card(
        { id: "queue", wide: true },
        html("div", { class: "title" }, html("h2", { class: "large" }, itemLink(known)), !context && muted("in ", contextLink(known.context)), muted(tally())),
        html("div", { class: "row" }, steps(known, give)),
        queue.isAudit && note("These were drawn at random. Answer every one: skipping the hard ones would bias the rates."),
      ),
      content(known),
      verdict(known, answerForm(known, give, { withKeys: true })),
      votes(known),
    ];
  },
};

function tally() {
  const { done, waiting, answered } = queue;
  return queue.isAudit ? `${count(done.length + 1)} of ${count(done.length + 1 + waiting.length)}` : `${count(answered)} answered`;
}

const undo = () => queue.done.length > 0 && keyed("u", () => act(() => queue.undo(), queue.done.at(-1).item), canReview() ? "Undo" : "Back");

function steps(known, give) {
  const { canAccept, accepted } = displayOf(known.summary);
  return [
    canReview() && !known.summary.closed && canAccept && known.posterior && keyed("a", () => give(accepted(known)), "Accept the answer"),
    keyed("s", () => queue.isCurrent(known) && act(() => queue.skip()), "Skip"),
    undo(),
  ];
}

function end() {
  const { done, answered, heldByOthers } = queue;
  const again = html("button", { type: "button", onclick: () => act(() => queue.restart()) }, queue.isAudit ? "Draw another sample" : "Start again");
  return card(
    { id: "queue", wide: true },
    html("p", { class: "empty" }, "Nothing is waiting. ", done.length > 0 && `You answered ${counted(answered, "item")} and skipped ${count(done.length - answered)}.`),
    heldByOthers > 0 && note(`Other reviewers hold ${counted(heldByOthers, "item")}.`),
    done.length > 0 && html("div", { class: "row" }, undo(), again),
    readOnly(),
  );
}

const contextsToChoose = (summaries) =>
  card(
    { id: "queue", title: `Choose a context to ${queue.isAudit ? "audit" : "review"}`, wide: true, aside: link("contexts", {}, "Others") },
    table(
      summaries.filter((summary) => !summary.closed && (!queue.isAudit || (summary.rates && !isQuestion(summary)))),
      [
        ["Context", ({ context }) => link("review", { queue: queue.kind, context }, name(context)), "subject"],
        ["Items", (summary) => count(summary.n_items), "number"],
        queue.isAudit ? ["Audited", (summary) => count(summary.n_sampled ?? 0), "number"] : ["Escalated", (summary) => count(summary.statuses.escalated), "number"],
      ],
      { key: (summary) => summary.context, empty: `There is none that is open${queue.isAudit ? " and has classes" : ""}.` },
    ),
    queue.isAudit && note(`An audit draws ${AUDITED} items at random. Your answers correct the context's rates.`),
  );
