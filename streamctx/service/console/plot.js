// Line plots of the last minutes.

import { svg } from "./dom.js";

export const LONGEST = 300; // seconds of history
const WINDOWS = [30, 60, 120, LONGEST];
const MARGIN = { left: 44, right: 4, top: 8, bottom: 18 };
const compact = new Intl.NumberFormat("en", { notation: "compact" });

/** An axis from 0 to a round number. `place` maps a value to a height from 0 to 1. */
export function linearAxis(values) {
  const largest = Math.max(2, ...values);
  const power = 10 ** Math.floor(Math.log10(largest));
  const top = power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= largest);
  return { ticks: [0, top / 2, top], place: (value) => value / top, format: compact.format };
}

/** An axis in powers of ten, from below the tolerance to 1. What lies outside is drawn at the edge. */
export function logAxis(tolerance) {
  const decades = 2 * Math.ceil((1 - Math.log10(tolerance)) / 2);
  return {
    ticks: [10 ** -decades, 10 ** (-decades / 2), 1],
    place: (value) => Math.min(1, Math.max(0, 1 + Math.log10(value) / decades)),
    format: (value) => (value === 1 ? "1" : value.toExponential(0)),
  };
}

/**
 * Return the shapes of `series`, a map from tone to sample field, with a dashed line at `limit`. They fit an element,
 * once that is on the page. Samples have `time`, in seconds.
 */
export function plot(element, samples, series, axis, limit) {
  if (!element) return [];
  const { width, height } = element.getBoundingClientRect();
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const now = samples.at(-1)?.time ?? 0;
  const span = WINDOWS.find((seconds) => seconds >= now - (samples[0]?.time ?? 0)) ?? LONGEST;
  const x = (time) => right - ((right - left) * (now - time)) / span;
  const y = (value) => bottom - (bottom - MARGIN.top) * axis.place(value);
  const rule = (value, kind) => svg("line", { class: kind, x1: left, x2: right, y1: y(value), y2: y(value) });
  const text = (at, level, anchor, words) => svg("text", { x: at, y: level, "text-anchor": anchor }, words);

  const shapes = axis.ticks.flatMap((tick) => [rule(tick, "grid"), text(left - 8, y(tick) + 4, "end", axis.format(tick))]);
  shapes.push(text(left, height - 2, "start", `${span} s ago`), text(right, height - 2, "end", "now"));
  if (limit) shapes.push(rule(limit, "limit"));
  for (const [tone, field] of samples.length > 1 ? Object.entries(series) : []) {
    const points = samples.map((sample) => `${x(sample.time)},${y(sample[field])}`).join(" ");
    shapes.push(
      svg("polygon", { class: tone, points: `${x(samples[0].time)},${bottom} ${points} ${right},${bottom}` }),
      svg("polyline", { class: tone, points }),
    );
  }
  return shapes;
}
