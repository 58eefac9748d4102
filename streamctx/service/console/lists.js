// The full lists, and search. The daemon does the paging, sorting and filtering.

import { get } from "./api.js";
import { count, counted } from "./format.js";
import { PAGE, card, contextLink, field, filters, heading, itemLink, link, menu, muted, name, pager, table, whole } from "./parts.js";
import { session } from "./session.js";
import { annotatorsTable, contextsTable, itemsTable, leaderboard } from "./tables.js";

const FOUND = 10; // of each kind
const NOTHING = "Nothing matches.";

const scope = ({ context }, view) => context && [muted("in ", contextLink(context)), link(view, {}, "Show all")];

export const contexts = {
  isList: true,
  title: () => "Contexts",
  load: ({ search, order = "name", cursor }) => get("contexts", { search, order, cursor, limit: PAGE }),
  render: (page, parameters) => [
    heading("", "Contexts", muted(`${count(session.status.n_contexts)} in all`)),
    card(
      { id: "contexts", wide: true },
      filters(
        "contexts",
        parameters,
        field("Order", menu({ name: "order" }, parameters.order, { name: "By name", labels: "Most labels", open: "Most open", escalated: "Most escalated" })),
      ),
      contextsTable(page.contexts, NOTHING),
      pager("contexts", parameters, page.next),
    ),
  ],
};

const FLAGS = { "": "Everyone", any: "Any flag", spam: "Spam", inverted: "Inverted", drifted: "Drifted", duplicate: "Duplicate", excluded: "Excluded" };
const ANNOTATOR_ORDERS = { flagged: "Flagged first, then least trusted", trust: "Most trusted", labels: "Most labels", name: "By name" };

export const annotators = {
  isList: true,
  title: () => "Annotators",
  load: ({ context, search, flag, order = "flagged", cursor }) => get("annotators", { context, search, flag, order, cursor, limit: PAGE }),
  render(page, parameters) {
    const { n_annotators: all, n_flagged: flagged } = session.status;
    return [
      heading("", "Annotators", scope(parameters, "annotators") || muted(`${count(flagged)} of ${count(all)} flagged`)),
      card(
        { id: "annotators", wide: true },
        filters(
          "annotators",
          parameters,
          field("Flag", menu({ name: "flag" }, parameters.flag, FLAGS)),
          field("Order", menu({ name: "order" }, parameters.order, ANNOTATOR_ORDERS)),
        ),
        annotatorsTable(page.annotators, NOTHING),
        pager("annotators", parameters, page.next),
      ),
    ];
  },
};

const STATUSES = { "": "Any", open: "Open", settled: "Settled", escalated: "Escalated" };
const ITEM_FLAGS = { "": "Any", gold: "Has gold", against_vote: "Against the vote" };

export const items = {
  isList: true,
  title: () => "Items",
  load: ({ context, search, status, flag, order = "doubt", cursor }) =>
    get("posteriors", { context, search, status, flag, order: order === "arrival" ? null : order, cursor, limit: PAGE }),
  render(page, parameters) {
    const { context, order, status } = parameters;
    const orders = { doubt: "Least certain", arrival: "As they came", ...(context && { score: "Highest score" }) };
    const review = link("review", { queue: status === "escalated" ? status : "uncertain", context }, "Review them");
    return [
      heading("", "Items", scope(parameters, "items"), status !== "settled" && review),
      card(
        { id: "items", wide: true },
        filters(
          "items",
          parameters,
          field("Status", menu({ name: "status" }, status, STATUSES)),
          field("Flag", menu({ name: "flag" }, parameters.flag, ITEM_FLAGS)),
          field("Order", menu({ name: "order" }, order, orders)),
        ),
        order === "score"
          ? leaderboard(page.posteriors, `${NOTHING} Not every type of label has scores.`, { before: Number(parameters.from ?? 0) })
          : itemsTable(page.posteriors, NOTHING, { withContext: !context }),
        pager("items", parameters, page.next),
      ),
    ];
  },
};

export const search = {
  isStill: true,
  title: () => "Search",

  async load({ q = "" }) {
    if (!q.trim()) return { contexts: [], annotators: [], posteriors: [], labels: [] };
    const wanted = { search: q, limit: FOUND };
    const pages = await Promise.all([get("contexts", wanted), get("annotators", wanted), get("posteriors", wanted), get("labels", { ...wanted, op: "item" })]);
    return Object.assign({}, ...pages);
  },

  render(found, { q = "" }) {
    const section = (view, title, rows, shown, more = {}) =>
      card({ id: view, title, wide: true, aside: rows.length >= FOUND && link(view, { search: q, ...more }, "All that match") }, shown);
    const isListed = (one) => found.posteriors.some(({ context, item }) => context === one.context && item === one.item);
    const others = found.labels.filter((one) => !isListed(one));
    const columns = [
      ["Item", itemLink, "subject"],
      ["Context", (one) => contextLink(one.context)],
      ["Text", (one) => name(one.text ?? one.url ?? "")],
    ];
    return [
      heading("Search for", whole(q)),
      section("contexts", "Contexts", found.contexts, contextsTable(found.contexts, NOTHING)),
      section("annotators", "Annotators", found.annotators, annotatorsTable(found.annotators, NOTHING), { order: "name" }),
      section("items", "Items", found.posteriors, itemsTable(found.posteriors, "No labelled item matches."), { order: "arrival" }),
      others.length > 0 &&
        card(
          { id: "described", title: "Other items, which may have no labels yet", wide: true, aside: muted(counted(others.length, "item")) },
          table(others, columns, { key: ({ context, item }) => [context, item] }),
        ),
    ];
  },
};
