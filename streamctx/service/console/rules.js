// The form that changes a context's settings, and closes it.

import { get, put } from "./api.js";
import { html } from "./dom.js";
import { counted } from "./format.js";
import { action, card, field, menu, note, readOnly } from "./parts.js";
import { act, canWrite } from "./session.js";
import { LABEL_TYPES } from "./label-types.js";

const OF_ALL_TYPES = ["type", "min_annotators", "max_annotators", "final", "repeats", "gold_share", "qualifying_gold"];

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
  qualifying_gold: ["Tests before any real work", number({ min: 0, step: 1, placeholder: 0 })],
  min_gold_accuracy: ["No work if clearly below this on gold", number({ min: 0, max: 1, placeholder: "never" })],
  class_confidence: ["Confidence by class, in JSON", json('such as {"toxic": 0.95}')],
  classes: ["Classes, one a line", lines("any that are given")],
  options: ["Options of a multi-select, one a line", lines("none")],
};

const edits = new WeakMap(); // by form: the value that each setting had when the user began to change it

const editsOf = (form) => edits.get(form) ?? edits.set(form, {}).get(form);

/** What a change of rules did to labels that do not fit them. */
function ignoring(before, after) {
  if (after > before) return ` They leave out ${counted(after - before, "label")} that no longer fit, until the rules allow those again.`;
  return after < before ? ` They bring back ${counted(before - after, "label")}.` : "";
}

export function rules({ context, type, settings = {}, closed, n_ignored: ignored }) {
  const declare = (changes) => put("contexts", { context }, changes);
  const spelled = (setting) => (setting in settings ? SETTINGS[setting][1].spell(settings[setting]) : "");
  const relevant = [...OF_ALL_TYPES, ...LABEL_TYPES[type].settings, ...Object.keys(settings)];
  const shown = Object.entries(SETTINGS).filter(([setting]) => relevant.includes(setting));

  function noteEdit({ currentTarget: form, target: { name } }) {
    if (!(name in editsOf(form))) editsOf(form)[name] = settings[name] ?? null;
  }

  /** Send only what the user has changed, and only if nobody else has changed it since. */
  function save(event) {
    event.preventDefault();
    const form = event.currentTarget;
    act(async () => {
      const texts = Object.keys(editsOf(form)).map((setting) => [setting, form.elements[setting].value]);
      const changed = texts.filter(([setting, text]) => text !== spelled(setting));
      if (!changed.length) return "Nothing has changed.";
      const values = Object.fromEntries(changed.map(([setting, text]) => [setting, text.trim() ? SETTINGS[setting][1].read(text) : null]));
      const seen = Object.fromEntries(changed.map(([setting]) => [setting, editsOf(form)[setting]]));
      const saved = await declare({ ...values, seen }).catch(async (error) => {
        if (error.status === 409) await takeAsSeen(form); // the error says what it is now, so saving again replaces that
        throw error;
      });
      edits.delete(form);
      form.reset();
      return `The rules are saved.${ignoring(ignored, saved.n_ignored)}`;
    });
  }

  async function takeAsSeen(form) {
    const [{ settings: now = {} }] = (await get("contexts", { context })).contexts;
    for (const setting of Object.keys(editsOf(form))) editsOf(form)[setting] = now[setting] ?? null;
  }

  const closing = action(closed ? "Reopen this context" : "Close this context", async () => {
    await declare({ closed: !closed });
    return closed ? "The context takes labels again." : "The context is closed, and its results are frozen.";
  });
  return card(
    { id: "rules", title: "Rules", wide: true },
    html(
      "form",
      { onsubmit: save, oninput: noteEdit },
      html("fieldset", { disabled: closed || !canWrite() }, shown.map(([setting, [title, kind]]) => field(title, kind.control(setting, spelled(setting))))),
      html("div", { class: "row" }, canWrite() && !closed && html("button", { class: "primary" }, "Save the rules"), closing),
    ),
    note(closed ? "A closed context refuses labels, and its results do not move." : "A blank field follows the daemon's own settings."),
    readOnly(),
  );
}
