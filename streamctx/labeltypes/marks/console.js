// How the console shows spans in their text and boxes on their image, and lets a reviewer keep or drop each candidate.

import { html, svg } from "../dom.js";
import { count, counted, percent } from "../format.js";
import { imageOffers, mediaAt } from "../media.js";
import { card, menu, muted, name, note, outwardLink, table, whole } from "../parts.js";
import { canReview, session } from "../session.js";

const MOST_LISTED = 12; // marks of one label
const MARGIN = 1.05; // around boxes whose image has no known size

/** What the reviewer has done with the item on the screen. After their first change, its candidates stay as they were. */
let draft = {};

function draftOf({ context, item }) {
  const key = JSON.stringify([context, item]);
  return draft.key === key ? draft : (draft = { key, candidates: null, annotator: "" });
}

const extentOf = (mark) => mark.box ?? [mark.start, mark.end];

const inOrder = (first, second) => extentOf(first).map((number, at) => number - extentOf(second)[at]).find(Boolean) ?? 0;

function candidatesOf(known) {
  const { label = [], dropped = [] } = known.posterior ?? {};
  const published = [...label.map((mark) => ({ mark, isKept: true })), ...dropped.map((mark) => ({ mark, isKept: false }))];
  return draftOf(known).candidates ?? published.sort((a, b) => inOrder(a.mark, b.mark));
}

/** The marks of the annotator who is chosen, or of everyone: a list for each label. */
function givenMarks(known) {
  const { annotator } = draftOf(known);
  return known.labels.labels.filter((message) => isMarks(message.label) && (!annotator || message.annotator === annotator)).map((message) => message.label);
}

const isMarks = (label) => Array.isArray(label) && label.every((mark) => typeof mark === "object");

const canAnswer = (known) => canReview() && !known.summary.closed;

/** A handler that keeps or drops one of the candidates that are on the screen. */
const toggle = (known, candidates, at) => () => {
  const own = (draftOf(known).candidates ??= candidates);
  if (canAnswer(known)) own[at].isKept = !own[at].isKept;
  session.refresh();
};

/** The marks that are kept, as gold. */
const chosen = (known) => candidatesOf(known).filter(({ isKept }) => isKept).map(({ mark }) => mark);

/** A text as its code points, in which positions are counted. JavaScript's own would count an emoji twice. */
const charactersOf = ({ description }) => [...(description?.text ?? "")];

function inWords(mark, characters = []) {
  const covered = characters.slice(mark.start ?? 0, mark.end ?? 0).join("");
  return [covered ? name(covered) : mark.box ? `[${mark.box.join(", ")}]` : `${mark.start}–${mark.end}`, mark.class !== undefined && [" ", muted(name(mark.class))]];
}

function chooseAnnotator(known) {
  const names = [...new Set(known.labels.labels.map((message) => message.annotator))];
  const choose = ({ currentTarget: { selectedIndex } }) => {
    draftOf(known).annotator = names[selectedIndex - 1] ?? "";
    session.refresh();
  };
  const options = Object.fromEntries(["everyone", ...names].entries());
  return html("label", { "data-key": draftOf(known).key }, muted("Show the marks of "), menu({ onchange: choose }, names.indexOf(draftOf(known).annotator) + 1, options));
}

/** The text, cut wherever a span begins or ends. What is kept is shaded, and what annotators marked is underlined. */
function markedText(known) {
  const characters = charactersOf(known);
  if (!characters.length) return note("Its text is not known, so spans are shown by their positions.");
  const [kept, given] = [chosen(known), givenMarks(known).flat()];
  const ends = [0, characters.length, ...[...kept, ...given].flatMap(extentOf)].filter((at) => at <= characters.length);
  const cuts = [...new Set(ends)].sort((a, b) => a - b);
  const pieces = cuts.slice(1).map((end, at) => {
    const covers = (mark) => mark.start <= cuts[at] && end <= mark.end;
    const [depth, votes] = [kept, given].map((marks) => marks.filter(covers).length);
    const classes = kept.filter((mark) => mark.end === end && mark.class !== undefined).map((mark) => html("sub", {}, whole(mark.class)));
    const look = [depth && "kept", depth > 1 && "nested", votes && "given"].filter(Boolean).join(" ");
    const attributes = { class: look, title: votes > 0 && counted(votes, "mark"), "data-key": cuts[at] };
    return [html(depth ? "mark" : "span", attributes, characters.slice(cuts[at], end).join("")), classes];
  });
  return html("p", { class: "text large marked", dir: "auto" }, pieces);
}

/** The image, with a bold outline for what is kept, a dashed one for what is dropped, and thin ones for annotators. */
function markedImage(known) {
  const place = known.description?.url ?? known.item;
  const [image, candidates, given] = [mediaAt(place), candidatesOf(known), givenMarks(known)];
  const boxes = [...candidates.map(({ mark }) => mark), ...given.flat()].map(extentOf);
  const reach = [2, 3].map((end) => boxes.reduce((most, box) => Math.max(most, box[end]), 0));
  const tagged = ["width", "height"].map((tag) => Number(known.description?.tags?.[tag]));
  const size = tagged.every((side) => side > 0) ? tagged : (image?.size ?? reach.map((side) => side * MARGIN || 1));
  const scale = reach.every((side) => side <= 1) && size.every((side) => side > MARGIN) ? size : [1, 1]; // for corners given as shares
  const outline = (mark) => {
    const [x1, y1, x2, y2] = mark.box.map((corner, at) => corner * scale[at % 2]);
    return `M${x1} ${y1}H${x2}V${y2}H${x1}Z`;
  };
  const candidate = ({ mark, isKept }, at) =>
    svg(
      "path",
      { class: isKept ? "kept" : "dropped", d: outline(mark), "data-key": at, onclick: toggle(known, candidates, at) },
      svg("title", {}, `${at + 1}. ${mark.class ?? ""} ${percent(mark.confidence)}`),
    );
  return [
    svg(
      "svg",
      { class: "marked", viewBox: `0 0 ${size.join(" ")}`, role: "img", "aria-label": "The boxes on their image" },
      image ? svg("image", { href: image.url, width: size[0], height: size[1], preserveAspectRatio: "none" }) : svg("rect", { width: size[0], height: size[1] }),
      svg("g", {}, given.map((marks) => svg("path", { class: "given", d: marks.map(outline).join("") }))),
      svg("g", {}, candidates.map(candidate)),
    ),
    !image && imageOffers(place),
    known.description?.url && html("p", {}, outwardLink(place)),
  ];
}

function goldForm(known, give) {
  const [candidates, characters] = [candidatesOf(known), charactersOf(known)];
  const decision = ({ isKept }, at) =>
    canAnswer(known)
      ? html("button", { type: "button", class: isKept && "primary", "aria-pressed": String(isKept), onclick: toggle(known, candidates, at) }, isKept ? "Kept" : "Dropped")
      : isKept ? "kept" : "dropped";
  const columns = [
    ["Candidate", ({ mark }, at) => [muted(`${at + 1}. `), inWords(mark, characters)], "subject"],
    ["Confidence", ({ mark }) => percent(mark.confidence), "number"],
    ["Labels", ({ mark }) => count(mark.n_labels), "number"],
    ["Decision", decision],
  ];
  const save = () => give(chosen(known));
  return html(
    "div",
    { id: "candidates" },
    table(candidates, columns, { key: ({ mark }) => [extentOf(mark), mark.class], empty: "Nobody has marked anything." }),
    canAnswer(known) && html("div", { class: "row" }, html("button", { type: "button", onclick: save }, `Save ${counted(chosen(known).length, "mark")} as gold`)),
  );
}

const displayOf = (drawn) => ({
  content: (known) => card({ id: "content", title: "The marks", wide: true, aside: chooseAnnotator(known) }, drawn(known)),
  goldBox: null,
  goldForm,
  accepted: chosen,
  onGold: () => void (draft = {}),
  answer: ({ label, confidence }) => [html("b", {}, label.length ? counted(label.length, "mark") : "Nothing to mark"), muted(` ${percent(confidence)}`)],

  label({ label }, inFull, known) {
    if (!isMarks(label)) return undefined;
    if (!label.length) return "nothing to mark";
    if (!inFull || label[0].box) return counted(label.length, "mark");
    const characters = known ? charactersOf(known) : [];
    const listed = label.slice(0, MOST_LISTED).map((mark, at) => [at ? "; " : "", inWords(mark, characters)]);
    return [listed, label.length > MOST_LISTED && muted(` and ${count(label.length - MOST_LISTED)} more`)];
  },
});

export const display = { spans: displayOf(markedText), boxes: displayOf(markedImage) };
