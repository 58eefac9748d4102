// How the console shows classes and ratings.

import { html } from "../dom.js";
import { percent } from "../format.js";
import { muted, name, whole } from "../parts.js";

const SHOWN_CLASSES = 4; // of a label that gives probabilities

const classes = {
  settings: ["confidence", "class_confidence", "classes", "min_gold_accuracy"],
  hasMeans: true,
  goldPrompt: "Another class",

  answer: ({ label, confidence, mean }, inFull) => [
    html("b", { class: inFull && "text" }, (inFull ? whole : name)(label)),
    muted(` ${percent(confidence)}${mean === undefined ? "" : `, mean ${mean.toFixed(2)}`}`),
  ],

  label({ label, op }) {
    if (typeof label !== "object" || label === null || Array.isArray(label)) return undefined;
    const likeliest = Object.entries(label).sort((a, b) => b[1] - a[1]).slice(0, SHOWN_CLASSES);
    return [op === "predict" && muted("predicts "), likeliest.map(([each, p], at) => [at ? ", " : "", name(each), ` ${percent(p)}`])];
  },
};

export const display = {
  categorical: { ...classes, settings: [...classes.settings, "options"] },
  ordinal: { ...classes, results: { title: "Highest rated", order: "score" }, hasOrderedClasses: true },
};
