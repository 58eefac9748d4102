// The form that changes a context's settings, and closes it.

import { declare } from "./api.js";
import { html } from "./dom.js";
import { action, card, field, menu, note, readOnly } from "./parts.js";
import { act, canWrite } from "./session.js";
import { LABEL_TYPES } from "./label-types.js";

const OF_ALL_TYPES = ["type", "min_annotators", "max_annotators", "final", "repeats", "gold_share"];

// Each kind of setting: how its value is spelled in a control, how that is read, and the control.
const number = (attributes) => ({
  spell: String,
  read: Number,
  control: (name, value) => html("input", { name, value, type: "number", step: "any", ...attributes }),
});
const choice = (options, read = String) => ({ spell: String, read, control: (name, value) => menu({ name }, value, options) });
const lines = (placeholder) => ({
  spell: (names) => names.join("\n"),
  read: (text) => text.split("\n").map((line) => line.trim()).filter(Boolean),
  control: (name, value) => html("textarea", { name, rows: 3, placeholder }, value),
});
const json = (placeholder) => ({
  spell: JSON.stringify,
  read: JSON.parse,
  control: (name, value) => html("input", { name, value, placeholder }),
});

/** Each setting's title and its kind. */
const SETTINGS = {
  type: ["Type", choice({ "": "Undeclared", ...Object.fromEntries(Object.keys(LABEL_TYPES).map((type) => [type, type])) })],
  min_annotators: ["Fewest annotators to settle", number({ min: 1, step: 1, placeholder: 2 })],
  max_annotators: ["Escalate at this many", number({ min: 1, step: 1, placeholder: 20 })],
  confidence: ["Settle at this confidence", number({ min: 0, max: 1, placeholder: 0.84 })],
  stddev: ["Settle at this standard deviation", number({ min: 0, placeholder: "never" })],
  dimensions: ["Numbers in a label", number({ min: 1, step: 1, placeholder: "the commonest" })],
  final: ["Settled items are final", choice({ "": "No (default)", true: "Yes", false: "No" }, JSON.parse)],
  repeats: ["Which repeated label counts", choice({ "": "The last (default)", first: "The first", last: "The last", all: "All, as samples" })],
  gold_share: ["Share of assignments that are gold", number({ min: 0, max: 1, placeholder: 0 })],
  class_confidence: ["Confidence by class, in JSON", json('such as {"toxic": 0.95}')],
  classes: ["Classes, one a line", lines("any that are given")],
  options: ["Options of a multi-select, one a line", lines("none")],
};

export function rules({ context, type, settings = {}, closed }) {
  const spelled = (setting) => (setting in settings ? SETTINGS[setting][1].spell(settings[setting]) : "");
  const relevant = [...OF_ALL_TYPES, ...LABEL_TYPES[type].settings, ...Object.keys(settings)];
  const shown = Object.entries(SETTINGS).filter(([setting]) => relevant.includes(setting));

  function save(event) {
    event.preventDefault();
    const form = event.currentTarget;
    const changed = shown.map(([setting]) => [setting, form.elements[setting].value]).filter(([setting, text]) => text !== spelled(setting));
    act(async () => {
      if (!changed.length) return "Nothing has changed.";
      await declare(context, Object.fromEntries(changed.map(([setting, text]) => [setting, text.trim() ? SETTINGS[setting][1].read(text) : null])));
      form.reset();
      return "The rules are saved.";
    });
  }

  const closing = action(closed ? "Reopen this context" : "Close this context", async () => {
    await declare(context, { closed: !closed });
    return closed ? "The context takes labels again." : "The context is closed, and its results are frozen.";
  });
  return card(
    { id: "rules", title: "Rules", wide: true },
    html(
      "form",
      { onsubmit: save },
      html("fieldset", { disabled: closed || !canWrite() }, shown.map(([setting, [title, kind]]) => field(title, kind.control(setting, spelled(setting))))),
      html("div", { class: "row" }, canWrite() && !closed && html("button", { class: "primary" }, "Save the rules"), closing),
    ),
    note(closed ? "A closed context refuses labels, and its results do not move." : "A blank field follows the daemon's own settings."),
    readOnly(),
  );
}
