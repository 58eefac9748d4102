// Numbers, times and names as they are shown.

const MOST_DIGITS = 15;
const SHOWN_DIMENSIONS = 6;
const HEAD = 50; // characters that are kept of a long name, from its start
const TAIL = 60; // and from its end

export const count = (value) => Math.round(value).toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Only all is 100% and only none is 0%: what is near either gets the decimals that show the difference. */
export function percent(share) {
  if (!Number.isFinite(share)) return "–";
  if (share <= 0 || share >= 1) return `${Math.round(100 * share)}%`;
  const rounded = [0, 1, 2].map((decimals) => (100 * share).toFixed(decimals)).find((text) => text > 0 && text < 100);
  return rounded ? `${rounded}%` : share > 0.5 ? ">99.99%" : "<0.01%";
}

/** A number, rounded to the second digit of a spread. With no spread, it is exact. */
export function toSpread(number, spread) {
  if (!(spread > 0)) return String(number);
  const place = Math.floor(Math.log10(spread)) - 1;
  const digits = Math.floor(Math.log10(Math.max(Math.abs(number), spread))) - place + 1;
  if (Math.abs(place) > MOST_DIGITS || digits > MOST_DIGITS) return number.toExponential(Math.min(digits, MOST_DIGITS) - 1);
  const rounded = Math.round(number / 10 ** place) * 10 ** place + 0;
  return rounded.toFixed(Math.max(0, -place));
}

const listed = (parts, whole) =>
  `[${(whole ? parts : parts.slice(0, SHOWN_DIMENSIONS)).join(", ")}${!whole && parts.length > SHOWN_DIMENSIONS ? ", …" : ""}]`;

/** A number or a vector, to the precision that its spread calls for. */
export function rounded(label, spread, whole = false) {
  if (!Array.isArray(label)) return toSpread(label, spread);
  return listed(label.map((number, at) => toSpread(number, spread?.[at])), whole);
}

export const withSpread = (label, spread, whole = false) =>
  [spread].flat().some(Boolean) ? `${rounded(label, spread, whole)} ± ${rounded(spread, spread, whole)}` : rounded(label, spread, whole);

/** A long name loses its middle, since names that are alike tend to differ at their ends. */
export function shortened(text) {
  const characters = [...text];
  if (characters.length <= HEAD + TAIL + 1) return text;
  return `${characters.slice(0, HEAD).join("")}…${characters.slice(-TAIL).join("")}`;
}

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
