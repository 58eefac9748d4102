// The pieces that views are made of.

import { html, svg } from "./dom.js";
import { percent, rounded, shortened } from "./format.js";
import { act, address, canWrite, isReviewer } from "./session.js";

export const PAGE = 50; // rows

/** A user's text, isolated so that it cannot reorder what is around it. */
export const whole = (text) => html("bdi", {}, text);

export const name = (text) => html("bdi", { title: shortened(text) === text ? null : text }, shortened(text));

export const link = (view, parameters, ...children) => html("a", { href: address(view, parameters) }, children);

export const contextLink = (context) => link("context", { context }, name(context));

export const annotatorLink = (annotator) => (isReviewer() ? name(annotator) : link("annotator", { annotator }, name(annotator)));

export const itemLink = ({ context, item }) => link("item", { context, item }, name(item));

/** A user's address. It is a link only if it is http or https. */
export function outwardLink(url) {
  if (!isWebAddress(url)) return whole(url);
  return html("a", { href: url, target: "_blank", rel: "noopener noreferrer", class: "outward" }, whole(url));
}

export const isWebAddress = (text) => /^https?:\/\//i.test(text) && URL.canParse(text);

export const pill = (tone, ...children) => html("span", { class: `pill ${tone}` }, children);

export const muted = (...children) => html("span", { class: "muted" }, children);

export const note = (...children) => html("p", { class: "muted" }, children);

export const heading = (kind, title, ...beside) =>
  html("div", { class: "heading wide" }, kind && muted(kind), html("h1", {}, title), html("div", { class: "row" }, beside));

/** A titled box. `aside` goes beside the title. */
export const card = ({ title, id, aside, wide }, ...children) =>
  html(
    "section",
    { class: wide ? "card wide" : "card", id, "data-key": id },
    title && html("div", { class: "title" }, html("h2", {}, title), aside),
    children,
  );

/** Rows of [title, value, what it means]. */
export const figures = (...rows) =>
  html(
    "dl",
    { class: "figures" },
    rows.filter(Boolean).map(([title, value, meaning]) =>
      html("div", { "data-key": title }, html("dt", {}, title), html("dd", {}, value), meaning && html("dd", { class: "muted" }, meaning)),
    ),
  );

/** A track from 0 to 1, with [tone, from, to] stretches on it. */
export const bar = (...stretches) =>
  svg(
    "svg",
    { class: "bar", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    stretches.map(([tone, from, to]) => svg("rect", { class: tone, x: from, width: Math.max(0, to - from), height: 1 })),
  );

/** A rate on a track, with its interval if it has one. */
export const rateBar = ({ mean, low = mean, high = mean }) => bar(["faint", 0, mean], ["first", low - 0.003, high + 0.003]);

export const estimate = (value) =>
  value ? html("span", { class: "nowrap" }, percent(value.mean), value.low !== undefined && muted(` ${percent(value.low)}–${percent(value.high)}`)) : "–";

/** A table with a row for each thing. A column is [title, cell, class]; one that is `false` is left out. */
export function table(things, columns, { key, empty }) {
  if (!things.length) return html("p", { class: "empty" }, empty);
  const shown = columns.filter(Boolean);
  const row = (thing, at) =>
    html(
      "tr",
      { "data-key": JSON.stringify(key(thing)) },
      shown.map(([title, cell, kind]) => html("td", { class: kind, "data-title": title }, cell(thing, at))),
    );
  const titles = shown.map(([title, , kind]) => html("th", { class: kind, scope: "col" }, title));
  return html("table", {}, html("thead", {}, html("tr", {}, titles)), html("tbody", {}, things.map(row)));
}

/** Links to the first page of a list and to the next. `from` counts the rows before a page. */
export function pager(view, parameters, next, cursor = "cursor") {
  const following = { ...parameters, [cursor]: next, from: Number(parameters.from ?? 0) + PAGE };
  return html(
    "div",
    { class: "row pager" },
    parameters[cursor] && link(view, { ...parameters, [cursor]: null, from: null }, "First page"),
    next && link(view, following, "Next page"),
  );
}

export const field = (title, control) => html("label", { class: "field" }, muted(title), control);

/** A `goldBox` for numbers, which offers the posterior as an example. */
export const numberBox = (words) => (attributes, posterior) =>
  html("input", { ...attributes, placeholder: posterior ? `${words}, such as ${rounded(posterior.label, posterior.stddev)}` : words });

/** A menu of values, each with its words. */
export const menu = (attributes, chosen, options) =>
  html(
    "select",
    attributes,
    Object.entries(options).map(([value, words]) => html("option", { value, selected: value === String(chosen ?? "") }, words)),
  );

/** A button that a key presses too, if it has one. So a key only ever does what the screen offers. */
export const keyed = (key, onclick, ...words) =>
  html("button", { type: "button", "data-key": key, "aria-keyshortcuts": key, onclick }, key && html("kbd", {}, key.toUpperCase()), words);

/** A button that changes something. A token that only reads gets none. */
export const action = (words, perform, attributes = {}) =>
  canWrite() && html("button", { type: "button", "data-key": String(words), onclick: () => act(perform), ...attributes }, words);

export const readOnly = () => !canWrite() && !isReviewer() && note("This token only reads. Sign in with the main one to make changes.");
