// Who gave gold, excluded annotators and changed rules.

import { get } from "./api.js";
import { moment } from "./format.js";
import { annotatorLink, card, contextLink, itemLink, muted, name, table } from "./parts.js";
import { givenLabel } from "./tables.js";

const ROWS = 20;

/** The latest changes of a context, an item or an annotator. */
export const loadHistory = (about) => get("history", { ...about, limit: ROWS });

function inWords(change) {
  const { op, context, annotator, since, settings = {}, closed } = change;
  const where = context === undefined ? " everywhere" : [" in ", contextLink(context)];
  if (op === "include") return ["Included ", annotatorLink(annotator), where];
  if (op === "exclude") return ["Excluded ", annotatorLink(annotator), where, since && ` since ${moment(since)}`];
  if (op === "gold") {
    const subject = [change.item === undefined ? "two items" : itemLink(change), where];
    return change.label === null ? ["Withdrew the gold of ", subject] : ["Gave ", subject, " the gold ", givenLabel(change)];
  }
  const set = Object.entries(settings).map(([setting, value]) => name(value === null ? `unset ${setting}` : `set ${setting} to ${JSON.stringify(value)}`));
  return [...set, closed !== undefined && (closed ? "closed it" : "reopened it")].filter(Boolean).map((words, at) => [at ? "; " : "Rules: ", words]);
}

export const history = ({ changes, next }) =>
  changes.length > 0 &&
  card(
    { id: "history", title: "History", wide: true, aside: next && muted(`the latest ${ROWS}`) },
    table(
      changes,
      [
        ["Change", inWords, "subject"],
        ["By", ({ by }) => (by === null ? muted("unknown") : by === "token" ? muted("the main token") : name(by))],
        ["Time", ({ time }) => muted(moment(time))],
      ],
      { key: ({ time, op, context, item, annotator }) => [time, op, context, item, annotator] },
    ),
  );
