// Building elements and formatting numbers. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A user's text, isolated so that it cannot reorder or widen what is around it. */
export const name = (text) => html("bdi", { title: text }, text);

export const pill = (tone, ...children) => html("span", { class: `pill ${tone}` }, ...children);

export const muted = (...children) => html("span", { class: "muted" }, ...children);

/** A bar of [tone, share] parts. */
export function bar(...parts) {
  const segments = parts.map(([tone, share]) => {
    const segment = html("span", { class: tone });
    segment.style.width = `${100 * share}%`;
    return segment;
  });
  return html("span", { class: "bar" }, ...segments);
}

export const count = (value) => Math.round(value).toLocaleString("en");

export const percent = (share) => (Number.isFinite(share) ? `${Math.round(100 * share)}%` : "–");

/** A class, a number or a vector. */
export function value(label) {
  if (Array.isArray(label)) return `[${label.slice(0, 6).map(value).join(", ")}${label.length > 6 ? ", …" : ""}]`;
  return typeof label === "number" ? String(Number(label.toPrecision(4))) : label;
}
