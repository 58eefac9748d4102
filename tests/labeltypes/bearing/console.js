// How the console shows a bearing.

import { html } from "../dom.js";

export const display = {
  bearing: {
    goldPrompt: "The right bearing",
    answer: ({ label }) => html("b", {}, `${Math.round(label)}°`),
  },
};
