// How each label type is shown. A type's `console.js` exports `display`, with what differs from the usual one below.

import { html } from "./dom.js";
import { percent } from "./format.js";
import { muted, name, whole } from "./parts.js";
import { display as ofQuestions, isQuestion } from "./questions.js";
import modules from "./types.js";

const USUAL = {
  /** How a context's results are listed: by "doubt" or by "score". It may have a `subject` and a `note`. */
  results: { title: "Least certain items", order: "doubt" },
  /** The settings that bear on this type, besides those that bear on all. */
  settings: ["confidence"],
  hasOrderedClasses: false,
  /** Whether its items have a rate or a mean, in which the values of a tag can differ. */
  hasMeans: false,
  answerTitle: "Answer",
  /** Whether a reviewer can confirm a posterior's label as gold. */
  canAccept: true,
  goldPrompt: "The right answer",
  /** The control in which gold is typed, or `null`. The posterior may be undefined. */
  goldBox: (attributes, posterior) => html("input", attributes),
  /** In place of an item's text and link, and of the ways to answer: `content(known)` and `goldForm(known, give)`. */
  content: null,
  goldForm: null,
  /** The gold that accepting an item gives, and what is to happen once an item has been given any. */
  accepted: (known) => known.posterior.label,
  onGold: () => {},
  /** A posterior's label, and how sure it is. */
  answer: ({ label, confidence }, inFull) => [html("b", { class: inFull && "text" }, (inFull ? whole : name)(String(label))), muted(` ${percent(confidence)}`)],
  /** One label as it was sent. A message does not say its type, so this gives nothing for forms that are not its own. */
  label: (message, inFull, known) => undefined,
};

export const LABEL_TYPES = Object.fromEntries(Object.entries(modules).map(([type, { display }]) => [type, { ...USUAL, ...display[type] }]));

/** How the items of a context are shown, given its card. */
export const displayOf = (summary) => (isQuestion(summary) ? { ...USUAL, ...ofQuestions } : LABEL_TYPES[summary.type]);
