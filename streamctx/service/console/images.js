// Items' images. None is fetched until the user allows its host, since an address can come from anyone.

import { html } from "./dom.js";
import { isWebAddress, muted, name } from "./parts.js";
import { session } from "./session.js";

const MOST_SIZES = 100; // that are remembered

const sizes = new Map(); // by address: [width, height], or `null` if it is loading, or `false` if that failed
const files = new Map(); // by name, the address of each file that the user has opened

const hostKey = (url) => `images ${new URL(url).origin}`;

const fileName = (path) => path.split(/[/\\]/).at(-1);

/** The address and natural size of the image at an address or path, once it may be shown and has loaded. */
export function imageAt(place) {
  const url = files.get(fileName(place)) ?? (isWebAddress(place) && sessionStorage.getItem(hostKey(place)) && place);
  if (!url) return null;
  if (!sizes.has(url)) measure(url);
  return sizes.get(url) ? { url, size: sizes.get(url) } : null;
}

async function measure(url) {
  if (sizes.size >= MOST_SIZES) sizes.delete(sizes.keys().next().value);
  sizes.set(url, null);
  const image = html("img", { src: url });
  sizes.set(url, await image.decode().then(() => [image.naturalWidth, image.naturalHeight], () => false));
  session.refresh();
}

/** The ways to get an image that is not shown: from its host, or from files on this computer. */
export function imageOffers(place) {
  function allow() {
    sessionStorage.setItem(hostKey(place), "allowed");
    sizes.delete(place);
    session.refresh();
  }

  function open({ currentTarget: input }) {
    for (const file of input.files) files.set(input.files.length > 1 ? file.name : fileName(place), URL.createObjectURL(file));
    session.refresh();
  }

  return html(
    "div",
    { class: "row" },
    sizes.get(files.get(fileName(place)) ?? place) === false && muted("The image could not be loaded."),
    isWebAddress(place) && html("button", { type: "button", onclick: allow }, "Load images from ", name(new URL(place).host)),
    html("label", {}, muted("Open images on this computer: "), html("input", { type: "file", accept: "image/*", multiple: true, onchange: open })),
  );
}
