// How the console shows free text.

import { html } from "../dom.js";

export const display = {
  text: {
    results: { title: "Least certain texts", order: "doubt" },
    goldPrompt: "The right text",
    goldBox: (attributes, posterior) => html("textarea", { ...attributes, rows: 3 }, posterior?.label),
  },
};
