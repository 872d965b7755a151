// Opening the page, and redrawing it when the reader changes something.

import { showAlong } from "./along_line.js";
import { showAnswer, showFiltered } from "./answer.js";
import { byId, fill, fillSentences, setOptions, show } from "./elements.js";
import { day, DAY_S, duration } from "./format.js";
import { showList, showMoreRows } from "./grinding_list.js";
import { chartedMeasure, isLogEmpty, log, makeView, openLog } from "./log.js";
import { showPlan } from "./route_plan.js";
import { choices, followPicker, showDetail } from "./segment_detail.js";
import { showCar, showShares, showUnmeasured } from "./totals.js";

let view;

function readFilters() {
  const { line, from, to, since, until } = byId("filters").elements;
  const orOpen = (value, open) => (Number.isNaN(value) ? open : value);
  const metres = (input) => Math.round(input.valueAsNumber * 1e6) / 1e3;
  const ends = [orOpen(metres(from), -Infinity), orOpen(metres(to), Infinity)];
  return {
    line: line.value === "" ? null : Number(line.value),
    from: Math.min(...ends),
    to: Math.max(...ends),
    since: orOpen(since.valueAsNumber / 1000, -Infinity),
    until: orOpen(until.valueAsNumber / 1000 + DAY_S, Infinity), // the day itself is included
    hasDates: Boolean(since.value || until.value),
  };
}

function drawCharts() {
  showAlong(view);
  showPlan(view);
  showDetail(view);
  showCar(view);
}

// The words come first, and are painted before the charts are begun.
function refresh() {
  view = makeView(readFilters());
  const ownView = view;
  document.querySelector("main").ariaBusy = "true";
  showAnswer(view);
  showFiltered(view);
  showList(view);
  afterPaint(() => {
    if (view !== ownView) return;
    drawCharts();
    showShares(view);
    showUnmeasured(view);
    document.querySelector("main").ariaBusy = "false";
  });
}

// A hidden tab paints nothing.
function afterPaint(action) {
  if (document.hidden) setTimeout(action);
  else requestAnimationFrame(() => setTimeout(action));
}

function clearFilters() {
  byId("filters").reset();
  refresh();
}

function setPaper(isOn) {
  document.body.classList.toggle("paper", isOn);
  showList(view);
  drawCharts();
}

function listen() {
  const on = (id, event, action) => byId(id).addEventListener(event, action);
  for (const form of document.forms) form.addEventListener("submit", (event) => event.preventDefault());
  on("filters", "change", refresh);
  for (const id of ["clear", "whole-line"]) on(id, "click", clearFilters);
  on("picker", "change", () => followPicker(view));
  const onMeasureMenu = (id, choice, redraw) => on(id, "change", ({ target }) => {
    choices[choice] = chartedMeasure(target.value);
    redraw(view);
  });
  onMeasureMenu("along-measure", "alongMeasure", showAlong);
  onMeasureMenu("history-measure", "historyMeasure", showDetail);
  on("more", "click", () => showMoreRows(view));
  on("back", "click", () => (byId("stretches").querySelector("[aria-current] button") ?? byId("stretches").querySelector("button")).focus());
  addEventListener("beforeprint", () => setPaper(true));
  addEventListener("afterprint", () => setPaper(false));
  let drawnWidth = innerWidth;
  let timer;
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (innerWidth !== drawnWidth) drawCharts();
      drawnWidth = innerWidth;
    }, 150);
  });
}

function roundingNote() {
  const error = Math.max(0, ...log.charted.filter((measure) => measure.is_ratio).map((measure) => measure.error));
  return [
    log.is_coarse && "This log is large, so only its main measures are charted, and their values are rounded",
    log.is_coarse && `${error ? `by up to ${Math.ceil(100 * error)}%` : "a little"}, though never across a limit. A report of less track or time has them all.`,
    log.step_s && `The charts and the shares take the worst pass in each ${duration(log.step_s).replace(/^1 /, "")}.`,
  ];
}

function start() {
  document.body.classList.toggle("fixed", log.is_fixed);
  setOptions(byId("filters").elements.line, log.lines.length > 1 ? [["", "All"], ...log.lines.entries()] : [["", log.lines[0]]]);
  show("filters", log.segments.length > 0);
  show("set-up", log.segments.length > 0 || isLogEmpty());
  fill("made", day(log.made_s));
  fillSentences("rounding", roundingNote());
  listen();
  refresh();
}

openLog().then(start).catch((error) => {
  fill("headline", "This report could not be opened");
  fill("lead", "It needs a browser from 2023 or later, and the whole of the file.");
  throw error;
});
