// Items' images and sounds. An address can come from anyone, so only hosts that `media_hosts` or the user allows are asked.

import { html } from "./dom.js";
import { isWebAddress, keyed, muted, name } from "./parts.js";
import { session } from "./session.js";

const MOST_LOADED = 100; // that are remembered
const SOUND = /\.(aac|flac|m4a|mp3|oga|ogg|opus|wav)([?#]|$)/i;

const loaded = new Map(); // by address: { url, size }, where a sound has no size; `null` while loading; `false` if that failed
const files = new Map(); // by name, the address of each file that the user has opened

const hostKey = (url) => `media ${new URL(url).origin}`;

const fileName = (path) => path.split(/[/\\]/).at(-1);

function isAllowed(url) {
  const { host, hostname } = new URL(url);
  const asPattern = (each) => new RegExp(`^${each.replace(/[^\w*?-]/g, "\\$&").replaceAll("*", ".*").replaceAll("?", ".")}$`, "i");
  return sessionStorage.getItem(hostKey(url)) || session.status.media_hosts.map(asPattern).some((each) => each.test(host) || each.test(hostname));
}

const addressOf = (place) => files.get(fileName(place)) ?? (isWebAddress(place) && isAllowed(place) && place);

/** The image or sound at an address or path, once it may be shown and has loaded. */
export function mediaAt(place) {
  const url = addressOf(place);
  if (url && !loaded.has(url)) load(url);
  return loaded.get(url) || null;
}

async function load(url) {
  if (loaded.size >= MOST_LOADED) loaded.delete(loaded.keys().next().value);
  loaded.set(url, null);
  loaded.set(url, (!SOUND.test(url) && (await asImage(url))) || (await asSound(url)));
  session.refresh();
}

function asImage(url) {
  const image = html("img", { src: url });
  return image.decode().then(() => ({ url, size: [image.naturalWidth, image.naturalHeight] }), () => false);
}

const asSound = (url) =>
  new Promise((resolve) => {
    const sound = html("audio", { src: url, preload: "metadata" });
    sound.onloadedmetadata = () => resolve({ url });
    sound.onerror = () => resolve(false);
  });

/** The picture or the player of what is at an address, or else the way to load it. */
export function media(place) {
  const { url, size } = mediaAt(place) ?? {};
  if (size) return html("img", { class: "media", src: url, alt: "The item", "data-key": url });
  return url ? html("audio", { src: url, controls: true, "data-key": url }) : html("div", { class: "row" }, hostOffer(place));
}

function hostOffer(place) {
  function allow() {
    sessionStorage.setItem(hostKey(place), "allowed");
    loaded.delete(place);
    session.refresh();
  }

  const state = loaded.get(addressOf(place));
  if (state === null) return muted("Loading…");
  return [state === false && muted("It could not be loaded as an image or a sound."), isWebAddress(place) && keyed("l", allow, "Load from ", name(new URL(place).host))];
}

/** The ways to get an image that is not shown: from its host, or from files on this computer. */
export function imageOffers(place) {
  function open({ currentTarget: input }) {
    for (const file of input.files) files.set(input.files.length > 1 ? file.name : fileName(place), URL.createObjectURL(file));
    session.refresh();
  }

  const picker = html("input", { type: "file", accept: "image/*", multiple: true, onchange: open });
  return html("div", { class: "row" }, hostOffer(place), html("label", {}, muted("Open images on this computer: "), picker));
}
