// What the reader has chosen, and redrawing the page when that changes.

const page = { view: null, rows: FIRST_ROWS, chosen: null, alongMeasure: null, historyMeasure: null };

const charted = (key) => log.charted.find((measure) => measure.key === key);
const limitedAt = (segmentId) => charted(page.view.edition.standings[segmentId]?.limited);
const usualMeasure = () => limitedAt(page.view.stretches[0]?.worst) ?? log.main_measures.map(charted).find(Boolean) ?? log.charted[0];

// What the reader chose, while the filters leave it; or else the worst.
function chosenOrWorst() {
  const { view, chosen } = page;
  if (chosen && view.spansById.has(chosen.segment.id) && (!chosen.stretch || view.stretches.includes(chosen.stretch))) return chosen;
  const stretch = view.stretches.find((each) => each.worst !== null);
  if (stretch) return { stretch, segment: log.segmentsById.get(stretch.worst) };
  return { segment: (usualMeasure() && worstOf(view, usualMeasure())?.segment) ?? view.spans[0]?.segment };
}

function drawAlong() {
  const limited = log.charted.filter((measure) => page.view.spans.some((span) => span.segment.limits[measure.key]));
  const main = present(log.main_measures.map(charted)).filter((measure) => !measure.is_low_bad);
  const others = limited.length ? limited : main.filter((measure) => measure.unit !== "m/s²" || main[0].unit === "m/s²");
  const usual = present([...new Set([usualMeasure(), ...others])]);
  const options = log.charted.map((each) => [each.key, each.name]);
  if (usual.length > 1) options.unshift(["", limited.length ? "Each measure with a limit" : "The main measures"]);
  offer(byId("along-measure"), options, page.alongMeasure?.key ?? (usual.length > 1 ? "" : usual[0]?.key));
  showAlong(page.view, page.alongMeasure ? [page.alongMeasure] : usual);
}

function drawDetail() {
  const chosen = chosenOrWorst();
  const hasForecast = page.view.edition.standings[chosen.segment?.id]?.forecast;
  const own = limitedAt(chosen.segment?.id) ?? (hasForecast && charted("chi"));
  showDetail(page.view, chosen, page.historyMeasure ?? (own || page.alongMeasure || usualMeasure()));
}

function drawCharts() {
  drawAlong();
  showPlan(page.view);
  drawDetail();
  showCar(page.view);
}

// The words come first, and are painted before the charts are begun.
function refresh() {
  const view = (page.view = makeView(readFilters()));
  document.querySelector("main").ariaBusy = "true";
  showAnswer(view, usualMeasure());
  showFiltered(view);
  showList(view, page.rows);
  afterPaint(() => {
    if (view !== page.view) return;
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

function choose(chosen) {
  page.chosen = chosen;
  drawDetail();
  byId("detail-title").focus({ preventScroll: true });
  byId("detail-title").scrollIntoView();
}

function zoomTo(line, fromKm, toKm) {
  const filters = byId("filters").elements;
  [filters.from.value, filters.to.value] = [fromKm.toFixed(3), toKm.toFixed(3)];
  if (log.lines.length > 1) filters.line.value = line;
  refresh();
}

function clearFilters() {
  byId("filters").reset();
  refresh();
}

function setPaper(isOn) {
  document.body.classList.toggle("paper", isOn);
  showList(page.view, Math.max(page.rows, isOn ? MORE_ROWS : 0));
  drawCharts();
}

function listen() {
  const on = (id, event, action) => byId(id).addEventListener(event, action);
  for (const form of document.forms) form.addEventListener("submit", (event) => event.preventDefault());
  on("filters", "change", refresh);
  for (const id of ["clear", "whole-line"]) on(id, "click", clearFilters);
  on("picker", "change", () => {
    page.chosen = { segment: pickedSegment(page.view) };
    drawDetail();
  });
  on("along-measure", "change", ({ target }) => {
    page.alongMeasure = charted(target.value);
    drawAlong();
  });
  on("history-measure", "change", ({ target }) => {
    page.historyMeasure = charted(target.value);
    drawDetail();
  });
  on("more", "click", () => {
    const shown = page.rows;
    showList(page.view, (page.rows += MORE_ROWS));
    markChosenRow(chosenOrWorst().stretch);
    byId("stretches").querySelectorAll("button")[shown].focus();
  });
  on("back", "click", () => (byId("stretches").querySelector("[aria-current] button") ?? byId("stretches").querySelector("button")).focus());
  addEventListener("beforeprint", () => setPaper(true));
  addEventListener("afterprint", () => setPaper(false));
  let width = innerWidth;
  let timer;
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(() => width !== (width = innerWidth) && drawCharts(), 150);
  });
}

function roundingNote() {
  const errors = log.charted.map((measure) => (measure.is_ratio ? measure.error : 0));
  return sentences(
    log.is_coarse && "This log is large, so only its main measures are charted, and their values are rounded",
    log.is_coarse && `${Math.max(0, ...errors) ? `by up to ${Math.ceil(100 * Math.max(...errors))}%` : "a little"}, though never across a limit. A report of less track or time has them all.`,
    log.step_s && `The charts and the shares take the worst pass in each ${duration(log.step_s).replace(/^1 /, "")}.`,
  );
}

async function start() {
  await openLog();
  document.body.classList.toggle("fixed", log.is_fixed);
  const { line } = byId("filters").elements;
  offer(line, [["", log.lines.length > 1 ? "All" : log.lines[0]], ...(log.lines.length > 1 ? log.lines.entries() : [])]);
  show("filters", log.segments.length > 0);
  show("set-up", log.segments.length > 0 || isEmpty());
  fill("made", day(log.made_s));
  fill("rounding", roundingNote());
  listen();
  refresh();
}

start().catch((error) => {
  fill("headline", "This report could not be opened");
  fill("lead", "It needs a browser from 2023 or later, and the whole of the file.");
  throw error;
});
