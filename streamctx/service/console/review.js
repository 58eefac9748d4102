// The review queue: escalated, uncertain or audited items, one at a time, worked by keyboard.

import { get } from "./api.js";
import { html } from "./dom.js";
import { count, counted, shortened } from "./format.js";
import { answerForm, content, giveGold, keyedClasses, loadItem, verdict, votes } from "./item.js";
import { PAGE, card, contextLink, heading, itemLink, link, muted, name, note, readOnly, table } from "./parts.js";
import { act, address, canWrite } from "./session.js";
import { LABEL_TYPES } from "./label-types.js";

const AUDITED = 100; // items in a sample
const QUEUES = { escalated: "Escalated", uncertain: "Uncertain", audit: "Audit" };

/** The items of one queue that have been fetched, and what was done with them. It outlasts a reload. */
class Queue {
  constructor(kind, context, pairBy) {
    Object.assign(this, { kind, context, pairBy, key: `queue ${JSON.stringify([kind, context, pairBy])}`, summaries: new Map() });
    Object.assign(this, { items: [], done: [] }, JSON.parse(sessionStorage.getItem(this.key)));
    if (kind !== "audit") this.items.length = this.done.length; // the rest may have been decided since
  }

  get current() {
    return this.items[this.done.length];
  }

  get answered() {
    return this.done.filter((step) => step.isAnswered).length;
  }

  /** Fetch more items if none is left. An audit is drawn just once, so that it stays a random sample. */
  async fill() {
    if (this.current || (this.kind === "audit" && this.items.length)) return;
    this.fetching ??= this.fetch().finally(() => (this.fetching = null));
    await this.fetching;
  }

  async fetch() {
    const { kind, context } = this;
    const keyOf = (one) => JSON.stringify([one.context, one.item]);
    const seen = new Set(this.items.map(keyOf));
    let found = kind === "audit" ? (await get("audit", { context, limit: AUDITED, pair_by: this.pairBy })).items : [];
    for (let cursor; kind !== "audit" && !found.length && cursor !== null; ) {
      const status = kind === "escalated" ? kind : null;
      const page = await get("posteriors", { context, status, order: "doubt", closed: false, cursor, limit: PAGE });
      const withoutGold = page.posteriors.filter((one) => !one.flags.includes("gold")); // which come last
      found = withoutGold.filter((one) => !seen.has(keyOf(one)));
      cursor = withoutGold.length ? page.next : null;
    }
    this.items.push(...found.map((one) => ({ context: one.context, item: one.item })));
    this.save();
  }

  /** A context's card. It costs a pass over the context, so it is kept for a while. */
  async summaryOf(context) {
    const kept = this.summaries.get(context);
    if (kept && Date.now() - kept.time < 10000) return kept.summary;
    const [summary] = (await get("contexts", { context })).contexts;
    this.summaries.set(context, { summary, time: Date.now() });
    return summary;
  }

  save() {
    sessionStorage.setItem(this.key, JSON.stringify({ items: this.items, done: this.done }));
  }

  async answer(known, label) {
    await giveGold(known, label, this.kind === "audit");
    this.done.push({ isAnswered: true, former: known.gold });
    this.save();
    return `Saved gold for ${shortened(known.item)}. U undoes it.`;
  }

  skip() {
    if (this.current) this.done.push({ isAnswered: false });
    this.save();
  }

  async undo() {
    const step = this.done.at(-1);
    if (step?.isAnswered) await giveGold(this.items[this.done.length - 1], step.former?.label ?? null, step.former?.sampled);
    this.done.pop();
    this.save();
    return step?.isAnswered && "The gold is withdrawn.";
  }

  restart() {
    Object.assign(this, { items: [], done: [] }).save();
  }
}

let queue = null;
let shown = null; // all that is known of the item on the screen

const isCurrent = (known) => known && known.context === queue.current?.context && known.item === queue.current?.item;

const answerShown = (label) => canWrite() && isCurrent(shown) && label !== undefined && queue.answer(shown, label);

const canAccept = (known) => Boolean(known?.posterior) && LABEL_TYPES[known.summary.type].canAccept;

const KEYS = {
  a: () => canAccept(shown) && answerShown(LABEL_TYPES[shown.summary.type].accepted(shown)),
  s: () => queue.skip(),
  u: () => queue.undo(),
};

export const review = {
  title: () => "Review",

  enter({ queue: kind, context, pair_by: pairBy }) {
    queue = new Queue(Object.hasOwn(QUEUES, kind) ? kind : "escalated", context, pairBy);
    shown = null;
  },

  async load() {
    const own = queue;
    if (own.kind === "audit" && !own.context) return { choices: (await get("contexts", { order: "labels", limit: PAGE })).contexts };
    for (await own.fill(); own.current; await own.fill()) {
      const wanted = own.current;
      const summary = await own.summaryOf(wanted.context);
      const known = summary && (await loadItem(summary, wanted.item));
      if (known) return { known };
      if (own.current === wanted) own.skip(); // it has been retracted or erased
    }
    return {};
  },

  render({ known, choices }, { queue: _, ...contrast }) {
    shown = known;
    const { kind, context } = queue;
    const tab = ([each, words]) => html("a", { href: address("review", { queue: each, context }), "aria-current": each === kind && "page" }, words);
    const back = contrast.by && link("difference", contrast, "Back to the difference");
    const top = heading("", "Review", html("span", { class: "tabs" }, Object.entries(QUEUES).map(tab)), context && muted("in ", contextLink(context)), back);
    if (choices) return [top, contextsToAudit(choices)];
    if (!known) return [top, end()];
    const give = (label) => isCurrent(known) && queue.answer(known, label);
    return [
      top,
      card(
        { id: "queue", wide: true },
        html("div", { class: "title" }, html("h2", { class: "large" }, itemLink(known)), !context && muted("in ", contextLink(known.context)), muted(tally())),
        html("div", { class: "row" }, steps(known)),
        kind === "audit" && note("These were drawn at random. Answer every one: skipping the hard ones would bias the rates."),
      ),
      content(known),
      verdict(known, answerForm(known, give, { withKeys: true })),
      votes(known),
    ];
  },

  /** Tell whether a key was taken. */
  onKey(key) {
    const box = document.querySelector("#answering [name=answer]");
    if (key === "e" && box) box.focus();
    else if (/^[1-9]$/.test(key)) act(() => shown && answerShown(keyedClasses(shown)[key - 1]));
    else if (Object.hasOwn(KEYS, key)) act(KEYS[key]);
    else return false;
    return true;
  },
};

const tally = () => (queue.kind === "audit" ? `${count(queue.done.length + 1)} of ${count(queue.items.length)}` : `${count(queue.answered)} answered`);

const step = (key, words, isPossible = true) =>
  html("button", { type: "button", "data-key": key, disabled: !isPossible, onclick: () => review.onKey(key) }, html("kbd", {}, key.toUpperCase()), words);

function steps(known) {
  const canAnswer = canWrite() && !known.summary.closed;
  return [
    canAnswer && canAccept(known) && step("a", "Accept the answer"),
    canAnswer && LABEL_TYPES[known.summary.type].goldBox && keyedClasses(known).length !== known.summary.settings?.classes?.length && step("e", "Type one"),
    step("s", "Skip"),
    step("u", canWrite() ? "Undo" : "Back", queue.done.length > 0),
  ];
}

function end() {
  const skipped = queue.done.length - queue.answered;
  const again = html("button", { type: "button", onclick: () => act(() => queue.restart()) }, queue.kind === "audit" ? "Draw another sample" : "Start again");
  return card(
    { id: "queue", wide: true },
    html("p", { class: "empty" }, "Nothing is waiting. ", queue.done.length > 0 && `You answered ${counted(queue.answered, "item")} and skipped ${count(skipped)}.`),
    queue.done.length > 0 && html("div", { class: "row" }, step("u", "Undo"), again),
    readOnly(),
  );
}

const contextsToAudit = (summaries) =>
  card(
    { id: "queue", title: "Choose a context to audit", wide: true, aside: link("contexts", {}, "Others") },
    table(
      summaries.filter((summary) => summary.rates && !summary.closed),
      [
        ["Context", ({ context }) => link("review", { queue: "audit", context }, name(context)), "subject"],
        ["Items", (summary) => count(summary.n_items), "number"],
        ["Audited", (summary) => count(summary.n_sampled ?? 0), "number"],
      ],
      { key: (summary) => summary.context, empty: "There is none that is open and has classes." },
    ),
    note(`An audit draws ${AUDITED} items at random. Your answers correct the context's rates.`),
  );
