// How the console shows numbers and vectors.

import { html } from "../dom.js";
import { rounded, withSpread } from "../format.js";
import { numberBox } from "../parts.js";

const answer = ({ label, stddev }, inFull) => html("b", {}, withSpread(label, stddev, inFull));

export const display = {
  scalar: {
    results: { title: "Highest values", order: "score" },
    settings: ["stddev"],
    hasMeans: true,
    goldPrompt: "The right value",
    goldBox: numberBox("The right value"),
    answer,
  },
  vector: {
    settings: ["stddev", "dimensions"],
    goldPrompt: "The right values, as [1, 2]",
    goldBox: numberBox("The right values"),
    answer,
    label: ({ label }, inFull) => (typeof label?.[0] === "number" ? rounded(label, undefined, inFull) : undefined),
  },
};
