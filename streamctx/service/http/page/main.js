// Polls the daemon and keeps the page current.

import { byId, count, name } from "./dom.js";
import { LONGEST, linearAxis, logAxis, plot } from "./plot.js";
import { annotatorRows, contextRow, doubtRow, emptyRow, totals } from "./tables.js";

const INTERVAL = 1000; // ms between polls, at least
const RESTRAINT = 10; // and at least this many times what the last one took, to spare a large or busy daemon
const TIMEOUT = 30000;

const main = document.querySelector("main");
let focus = null; // the context that the lower tables are limited to
let folded = true;
let latest = null; // the last summary, with the time at which it came
let samples = [];
let timer = null;
let polls = 0;

async function poll() {
  clearTimeout(timer);
  const [turn, started] = [++polls, performance.now()];
  const { status, body } = await request();
  if (turn !== polls) return;
  if (status === 401) return askForToken();
  const pause = Math.min(TIMEOUT, Math.max(INTERVAL, RESTRAINT * (performance.now() - started)));
  timer = setTimeout(() => document.hidden || poll(), pause);
  byId("sign-in").hidden = true;
  main.classList.toggle("stale", status !== 200);
  if (status === 200) {
    record({ ...body, time: performance.now() / 1000 });
    showState(...(body.converged ? ["good", "converged"] : ["first", "sweeping"]));
    render();
  } else {
    showState("bad", status ? "unavailable" : "disconnected", body.error);
  }
}

async function request() {
  const token = sessionStorage.getItem("token");
  try {
    const response = await fetch(`internal/overview${focus === null ? "" : `?${new URLSearchParams({ focus })}`}`, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(TIMEOUT),
    });
    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 0, body: { error: "The daemon does not answer. Trying again." } };
  }
}

function askForToken() {
  showState("", "signed out", sessionStorage.getItem("token") ? "That token is wrong." : "");
  sessionStorage.removeItem("token");
  main.hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function showState(tone, state, notice = "") {
  byId("state").className = `pill ${tone}`;
  if (byId("state").textContent !== state) byId("state").textContent = state;
  if (byId("notice").textContent !== notice) byId("notice").textContent = notice;
  byId("notice").hidden = !notice;
}

/** Add a sample of the rates since the last summary. Counters start again when an instance does. */
function record(summary) {
  if (latest && latest.counts.instances === summary.counts.instances) {
    const rate = (counter) => Math.max(0, summary.counts[counter] - latest.counts[counter]) / (summary.time - latest.time);
    samples.push({ time: summary.time, labels: rate("accepted"), posteriors: rate("published"), residual: summary.residual });
  }
  samples = samples.filter((sample) => summary.time - sample.time <= LONGEST);
  latest = summary;
}

function render() {
  const { counts, contexts, annotators, uncertain } = latest;
  main.hidden = false;
  byId("about").textContent = `model ${latest.model} · ${counts.instances} instance${counts.instances > 1 ? "s" : ""}`;
  replace("totals", totals(latest));
  renderPlots();

  const some = contexts.length < counts.contexts ? `the ${contexts.length} largest; ` : "";
  byId("contexts-note").textContent = contexts.length ? `${some}choose one to filter the tables below` : "";
  const scope = () => (focus === null ? ["all contexts"] : ["in ", name(focus)]);
  const ends = latest.annotators_left_out ? [`; the ${annotators.length / 2} most and least trusted`] : [];
  byId("annotators-note").replaceChildren(...scope(), ...ends);
  byId("uncertain-note").replaceChildren(...scope());

  const contextRows = contexts.map((card) => contextRow(card, focus));
  replace("contexts", contextRows, emptyRow(10, "No labels yet. Try: streamctx send labels.csv"));
  replace("annotators", annotatorRows(annotators, folded), emptyRow(5, "No annotators yet."));
  replace("uncertain", uncertain.map(doubtRow), emptyRow(3, "No uncertain items."));
}

function renderPlots() {
  const last = samples.at(-1);
  byId("rate-in").textContent = last ? `${count(last.labels)}/s` : "–";
  byId("rate-out").textContent = last ? `${count(last.posteriors)}/s` : "–";
  byId("residual").textContent = latest.residual ? latest.residual.toExponential(1) : "0";
  const rates = linearAxis(samples.flatMap((sample) => [sample.labels, sample.posteriors]));
  plot(byId("throughput"), samples, { second: "posteriors", first: "labels" }, rates);
  plot(byId("convergence"), samples, { first: "residual" }, logAxis(latest.tolerance), latest.tolerance);
}

/** Replace an element's children, keeping the keyboard's place, and sparing text that is being selected. */
function replace(id, children, fallback) {
  const [element, selection] = [byId(id), getSelection()];
  if (!selection.isCollapsed && element.contains(selection.anchorNode)) return;
  const focused = element.contains(document.activeElement) ? document.activeElement.value : null;
  element.replaceChildren(...(children.length ? children : [fallback]));
  [...element.querySelectorAll("button")].find((button) => button.value === focused)?.focus({ preventScroll: true });
}

/** Act on a table's buttons. A pointer acts on the way down, since a refresh may replace the button mid-click. */
function onPress(id, action) {
  for (const type of ["pointerdown", "click"]) {
    byId(id).addEventListener(type, (event) => {
      const button = event.target.closest("button");
      if (button && event.button === 0 && (type === "pointerdown" || event.detail === 0)) action(button.value);
    });
  }
}

onPress("contexts", (context) => {
  focus = focus === context ? null : context;
  poll();
});
onPress("annotators", () => {
  folded = !folded;
  render();
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  poll();
});
document.addEventListener("visibilitychange", () => document.hidden || poll());
addEventListener("resize", () => latest && renderPlots());
poll();
