// One reviewer's way through a queue: which item is theirs now, and what they have done. It outlasts a reload.

import { Failure, get, reserve } from "./api.js";
import { shortened } from "./format.js";
import { giveGold } from "./gold.js";
import { loadItem } from "./item.js";
import { PAGE } from "./parts.js";
import { canReview } from "./session.js";

export const AUDITED = 100; // items in a sample

const CARD_KEPT = 10000; // ms

export const keyOf = ({ context, item }) => JSON.stringify([context, item]);

export class Queue {
  /** `filters` are parameters of the posteriors that are wanted or, for an audit, of its draw. */
  constructor(kind, filters) {
    Object.assign(this, { kind, filters, name: `queue ${JSON.stringify([kind, filters])}`, summaries: new Map(), heldByOthers: 0 });
    // `current` and each step that is `done` have the item, and the gold that it had when it was first shown, as `former`.
    Object.assign(this, { waiting: [], current: null, done: [] }, JSON.parse(sessionStorage.getItem(this.name)));
    if (!this.isAudit) this.waiting = []; // they may have been decided since
  }

  get isAudit() {
    return this.kind === "audit";
  }

  get answered() {
    return this.done.filter((step) => step.isAnswered).length;
  }

  isCurrent(known) {
    return Boolean(this.current) && keyOf(this.current) === keyOf(known);
  }

  /** All that is known of the item to show, which is reserved again; or `null` if none is left. */
  load() {
    const next = () => this.#loadNext().finally(() => this.#save());
    return (this.loading = this.loading?.then(next, next) ?? next());
  }

  async #loadNext() {
    const held = new Set(); // by other reviewers
    while ((this.current ??= await this.#take(held))) {
      const wanted = this.current;
      const [summary] = await Promise.all([this.#summaryOf(wanted.context), this.#reserve(wanted)]);
      const known = summary && (await loadItem(summary, wanted.item));
      if (this.current !== wanted) continue;
      const isNew = !("former" in wanted);
      if (known && !(isNew && known.gold && !this.isAudit)) {
        if (isNew) wanted.former = known.gold ?? null;
        return known;
      }
      held.add(keyOf(wanted)); // it has gone, or another has answered it
      this.current = null;
    }
    await this.#reserve({});
    return null;
  }

  /** Reserve the first waiting item that is free. An audit is drawn just once, and all of it is to be answered. */
  async #take(passed) {
    const { filters, done } = this;
    if (this.isAudit) {
      if (!this.waiting.length && !done.length && !passed.size) this.waiting = (await get("audit", { ...filters, limit: AUDITED })).items.map(({ context, item }) => ({ context, item }));
      return this.waiting.shift() ?? null;
    }
    this.heldByOthers = 0;
    for (const step of done) passed.add(keyOf(step));
    for (let cursor; ; ) {
      while (this.waiting.length) {
        const { context, item } = this.waiting.shift();
        const wanted = { context: (await this.#summaryOf(context))?.question ?? context, item };
        if (passed.has(keyOf(wanted))) continue;
        if (await this.#reserve(wanted)) return wanted;
        passed.add(keyOf(wanted));
        this.heldByOthers++;
      }
      if (cursor === null) return null;
      const page = await get("posteriors", { ...filters, order: "doubt", closed: false, cursor, limit: PAGE });
      this.waiting = page.posteriors.filter((one) => !one.flags.includes("gold")).map(({ context, item }) => ({ context, item }));
      cursor = this.waiting.length ? page.next : null; // those with gold come last
    }
  }

  #reserve = async (wanted) => !canReview() || reserve(wanted);

  /** A context's card. It costs a pass over the context, so it is kept for a while. */
  async #summaryOf(context) {
    const kept = this.summaries.get(context);
    if (kept && Date.now() - kept.time < CARD_KEPT) return kept.summary;
    const [summary] = (await get("contexts", { context })).contexts;
    this.summaries.set(context, { summary, time: Date.now() });
    return summary;
  }

  #save() {
    sessionStorage.setItem(this.name, JSON.stringify({ waiting: this.waiting, current: this.current, done: this.done }));
  }

  #moveOn(outcome) {
    this.done.push({ ...this.current, ...outcome });
    this.current = null;
    this.#save();
  }

  /** Give the current item gold. If it has had gold since it was shown, an audit shows that, and other queues move on. */
  async answer(known, label) {
    const { current } = this;
    try {
      const time = await giveGold(known, label, { seen: current.former?.time, sampled: this.isAudit });
      this.current = current;
      this.#moveOn({ isAnswered: true, time });
    } catch (error) {
      if (error instanceof Failure && error.status === 409) delete current.former;
      throw error;
    }
    return `Saved gold for ${shortened(known.item)}. U undoes it.`;
  }

  skip() {
    this.#moveOn({ isAnswered: false });
  }

  /** Go back one item, and give it the gold that it had, unless somebody has changed that since. */
  async undo() {
    const { context, item, isAnswered, former, time } = this.done.at(-1);
    try {
      if (isAnswered) await giveGold({ context, item }, former?.label ?? null, { seen: time, sampled: former?.sampled });
    } catch (error) {
      if (error instanceof Failure && error.status === 409) this.done.pop(); // so that earlier answers can still be undone
      throw error;
    }
    await this.loading.catch(() => {});
    this.done.pop();
    if (this.current) this.waiting.unshift({ context: this.current.context, item: this.current.item });
    this.current = { context, item };
    this.#save();
    return isAnswered && `The ${former ? "earlier gold" : "gold"} of ${shortened(item)} is ${former ? "restored" : "withdrawn"}.`;
  }

  restart() {
    Object.assign(this, { waiting: [], current: null, done: [] }).#save();
  }
}
