// How the console shows comparisons, and their candidates' scores.

import { html } from "../dom.js";
import { withSpread } from "../format.js";
import { itemLink, name, numberBox } from "../parts.js";

export const display = {
  pairwise: {
    results: { title: "Leaderboard", order: "score", subject: "Candidate", note: "A lead of 1 in score means winning about 73% of comparisons." },
    settings: ["stddev"],
    answerTitle: "Score",
    canAccept: false,
    goldPrompt: "Its known score",
    goldBox: numberBox("Its known score"),
    answer: ({ label, stddev }) => html("b", {}, withSpread(label, stddev)),

    label({ label, left, right, context, prompt }) {
      if (left === undefined) return undefined;
      const [first, second] = (label === right ? [right, left] : [left, right]).map((item) => itemLink({ context, item }));
      const verb = label === null ? " was not compared with " : label === "tie" ? " tied with " : " beat ";
      return [first, verb, second, prompt && html("div", { class: "muted" }, name(prompt))];
    },
  },
};
