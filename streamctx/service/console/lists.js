// The full lists, and search. The daemon does the paging, sorting and filtering.

import { get } from "./api.js";
import { html } from "./dom.js";
import { count, counted } from "./format.js";
import { PAGE, card, contextLink, field, heading, itemLink, link, menu, muted, name, pager, table, whole } from "./parts.js";
import { go, session } from "./session.js";
import { annotatorsTable, contextsTable, itemsTable, leaderboard } from "./tables.js";

const FOUND = 10; // of each kind
const NOTHING = "Nothing matches.";

const scope = ({ context, tag }, view) => context && [muted("in ", contextLink(context), tag && [", with ", name(tag)]), link(view, {}, "Show all")];

/** A list's card: its search box, its menus as [title, parameter, options], one page of it, and the pager. */
function listCard(view, parameters, menus, shown, next) {
  const apply = (event) => {
    event.preventDefault();
    go(view, { context: parameters.context, tag: parameters.tag, ...Object.fromEntries(new FormData(event.currentTarget)) }); // its first page
  };
  const search = html("input", { type: "search", name: "search", value: parameters.search ?? "" });
  const controls = menus.map(([title, parameter, options]) => field(title, menu({ name: parameter }, parameters[parameter], options)));
  const filters = html("form", { class: "row filters", onsubmit: apply, onchange: apply }, field("Find", search), controls);
  return card({ id: view, wide: true }, filters, shown, pager(view, parameters, next));
}

const CONTEXT_ORDERS = { name: "By name", labels: "Most labels", open: "Most open", escalated: "Most escalated" };

export const contexts = {
  isList: true,
  title: () => "Contexts",
  load: ({ search, order = "name", cursor }) => get("contexts", { search, order, cursor, limit: PAGE }),
  render: (page, parameters) => [
    heading("", "Contexts", muted(`${count(session.status.n_contexts)} in all`)),
    listCard("contexts", parameters, [["Order", "order", CONTEXT_ORDERS]], contextsTable(page.contexts, NOTHING), page.next),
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
    const menus = [["Flag", "flag", FLAGS], ["Order", "order", ANNOTATOR_ORDERS]];
    return [
      heading("", "Annotators", scope(parameters, "annotators") || muted(`${count(flagged)} of ${count(all)} flagged`)),
      listCard("annotators", parameters, menus, annotatorsTable(page.annotators, NOTHING), page.next),
    ];
  },
};

const STATUSES = { "": "Any", open: "Open", settled: "Settled", escalated: "Escalated" };
const ITEM_FLAGS = { "": "Any", gold: "Has gold", against_vote: "Against the vote" };

export const items = {
  isList: true,
  title: () => "Items",
  load: ({ context, search, status, flag, tag, order = "doubt", cursor }) =>
    get("posteriors", { context, search, status, flag, tag, order: order === "arrival" ? null : order, cursor, limit: PAGE }),
  render(page, parameters) {
    const { context, order, status, flag, search, tag } = parameters;
    const orders = { doubt: "Least certain", arrival: "As they came", ...(context && { score: "Highest score" }) };
    const review = link("review", { queue: status === "escalated" ? status : "uncertain", context, status, flag, search, tag }, "Review them");
    const menus = [["Status", "status", STATUSES], ["Flag", "flag", ITEM_FLAGS], ["Order", "order", orders]];
    const shown =
      order === "score"
        ? leaderboard(page.posteriors, `${NOTHING} Not every type of label has scores.`, { before: Number(parameters.from ?? 0) })
        : itemsTable(page.posteriors, NOTHING, { withContext: !context });
    return [
      heading("", "Items", scope(parameters, "items"), status !== "settled" && flag !== "gold" && review),
      listCard("items", parameters, menus, shown, page.next),
    ];
  },
};

/** The rows that a search finds on a route: those that have the very name, and then others. */
async function exactFirst(route, search, exact, always = {}) {
  const pages = await Promise.all([exact, { search }].map((wanted) => get(route, { limit: FOUND, ...always, ...wanted })));
  const byName = new Map(pages.flatMap((page) => page[route]).map((row) => [JSON.stringify([row.context, row.item, row.annotator]), row]));
  return [...byName.values()].slice(0, FOUND);
}

export const search = {
  isStill: true,
  title: () => "Search",

  async load({ q = "" }) {
    if (!q.trim()) return { contexts: [], annotators: [], posteriors: [], labels: [] };
    const [contexts, annotators, posteriors, labels] = await Promise.all([
      exactFirst("contexts", q, { context: q }),
      exactFirst("annotators", q, { annotator: q, limit: 1 }),
      exactFirst("posteriors", q, { item: q }),
      exactFirst("labels", q, { item: q }, { op: "item" }),
    ]);
    return { contexts, annotators, posteriors, labels };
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
