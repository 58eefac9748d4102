// Building elements, and bringing the page into line with new ones. Strings only ever become text nodes.

const HANDLERS = ["onclick", "onsubmit", "onchange", "oninput", "onkeydown"];

export const byId = (id) => document.getElementById(id);

/** Flatten nested lists, and drop what stands for nothing: null, undefined, false and the empty string. */
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Give an element these children, changing only what differs. So a refresh keeps the focus, selected text, what has
 * been typed, and a press that is under way. Elements with a `data-key` are matched by it, and others by their order.
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, html("div", {}, children));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, model) {
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  const wanted = [...model.childNodes].map((node) => {
    const former = spare.get(identity(node))?.shift();
    return former ? patchNode(former, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  for (const [place, node] of wanted.entries()) {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  }
}

function patchNode(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const { name } of [...node.attributes]) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (node.type === "checkbox") node.checked = model.checked;
  for (const handler of HANDLERS) node[handler] = model[handler];
  patchChildren(node, model);
  return node;
}
