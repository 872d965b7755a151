// Each line's strip charts and heat map. Where segments share a column or a cell, it shows their worst.

import { areaTrace, axis, axisTitle, chartHeight, COLOUR, draw, erase, GAP, KINDS, LIMIT_LINE, lineTrace, MOST_NUMBERS, signTrace, spacedOut } from "./charts.js";
import { byId, element, fill, nonEmpty, quiet, sentences, setOptions, show } from "./elements.js";
import { between, capital, chainage, counted, day, DAY_S, distance, figure, iso, reading, withUnit } from "./format.js";
import { entriesWhere, isWorse, isWorseValue, latestReadings, limitedMeasure, log, mainMeasures, renewsRail, usualMeasure } from "./log.js";
import { choices, choose } from "./segment_detail.js";

const MOST_LINES = 4;
const MOST_ROWS = 70;
const MARGIN = { l: 84, r: 104, t: 30, b: 42 };

// Each of the measures gets a strip chart, and the first the heat map too.
export function showAlong(view) {
  const measures = offerMeasures(view);
  byId("lines").querySelectorAll(".js-plotly-plot").forEach(erase);
  if (!show("along", !log.is_fixed && view.spans.length > 0 && measures.length > 0)) return;
  const lines = [...new Set([...view.stretches.map((stretch) => stretch.line), ...view.lines])];
  fill("lines");
  for (const line of lines.slice(0, MOST_LINES)) showLine(view, line, measures);
  const hidden = lines.length - MOST_LINES;
  fill("lines-note", hidden > 0 && `${counted(hidden, "more line is", "more lines are")} not drawn. Choose a line in the filters to see it.`);
}

// Fills the menu, and returns the measures that it stands at.
function offerMeasures(view) {
  const limited = log.charted.filter((measure) => view.segments.some((segment) => segment.limits[measure.key]));
  const main = mainMeasures().filter((measure) => !measure.is_low_bad);
  const others = limited.length ? limited : main.filter((measure) => measure.unit !== "m/s²" || main[0].unit === "m/s²");
  const usual = nonEmpty([...new Set([usualMeasure(view), ...others])]);
  const options = log.charted.map((each) => [each.key, each.name]);
  if (usual.length > 1) options.unshift(["", limited.length ? "Each measure with a limit" : "The main measures"]);
  const measures = choices.alongMeasure ? [choices.alongMeasure] : usual;
  setOptions(byId("along-measure"), options, measures.length > 1 ? "" : measures[0]?.key);
  return measures;
}

function showLine(view, line, measures) {
  const spans = view.spans.filter((span) => span.segment.line === line);
  const columns = columnsOf(spans, (byId("lines").clientWidth - MARGIN.l - MARGIN.r) / 2);
  const rails = ["left", "right"].filter((rail) => spans.some((span) => span.segment.rail === rail));
  const spansByRail = rails.map((rail) => spans.filter((span) => span.segment.rail === rail));
  const frame = { view, line, columns, rails, spansByRail };
  const addFigure = (kind, title, ...notes) => {
    const target = element("div", { class: kind });
    const heading = element("h3", {}, log.lines.length > 1 && `${log.lines[line]}: `, title);
    byId("lines").append(element("figure", {}, heading, target, element("figcaption", {}, notes)));
    return target;
  };
  const listed = view.isListCurrent ? view.stretches.filter((stretch) => stretch.line === line) : [];
  const hasCars = new Set(log.states.filter((_, at) => view.passesByState[at]).map((state) => state.car)).size > 1;
  const measureOf = (stretch) => measures.find((each) => each === limitedMeasure(view, stretch.worst)) ?? measures[0];
  for (const [at, measure] of measures.entries()) {
    const stretches = listed.filter((stretch) => measureOf(stretch) === measure);
    const note = sentences(
      measure.meaning !== measures[at - 1]?.meaning && measure.meaning,
      measure.is_of_the_car && hasCars && "This log has several cars, each with a scale of its own.",
      at === 0 && columns.isShared && `Each bar is the worst segment in ${distance(columns.width)}.`,
      at === 0 && listed.length > 0 && "Numbers are those of the list.",
    );
    const hint = at === 0 && element("span", { class: "on-screen" }, " Click to see a segment, or drag to zoom in.");
    drawStrip(addFigure("strip", `${measure.name}, as last measured`, note, hint), { ...frame, measure }, stretches);
  }
  const rows = rowsOf(spans);
  const note = "Each cell is the worst reading of its place and time. White was not measured.";
  if (rows.names.length > 1) drawHeat(addFigure("heat", `${measures[0].name}, by date`, note), { ...frame, measure: measures[0] }, rows);
  else byId("lines").append(quiet("A map by chainage and date appears here when there are passes on two dates."));
}

// Whole segments wide, and never so narrow that a screen could drop one.
function columnsOf(spans, most) {
  const from = spans.reduce((least, { segment }) => Math.min(least, segment.start), Infinity);
  const to = spans.reduce((greatest, { segment }) => Math.max(greatest, segment.stop), -Infinity);
  const shortest = spans.reduce((least, { segment }) => Math.min(least, segment.stop - segment.start), Infinity);
  const width = shortest * Math.ceil((to - from) / most / shortest);
  const count = Math.ceil((to - from) / width - 1e-6);
  const edgesKm = Array.from({ length: count + 1 }, (_, column) => Math.min(to, from + column * width) / 1000);
  const coveredBy = ({ start, stop }) => [Math.floor((start - from) / width + 1e-6), Math.ceil((stop - from) / width - 1e-6)];
  return { width, count, edgesKm, coveredBy, isShared: width > shortest };
}

const panel = (at) => (at === 0 ? "y" : "y2");

// One panel for each rail, over a shared chainage.
function railPanels({ columns, rails }, panelHeight, yAxisOf) {
  const range = [columns.edgesKm[0], columns.edgesKm.at(-1)];
  const xaxis = axis("Chainage, km", { range, anchor: panel(rails.length - 1), fixedrange: false, showgrid: false, ticks: "outside", tickcolor: COLOUR.grey });
  const domains = rails.length > 1 ? [[0.54, 1], [0, 0.46]] : [[0, 1]];
  const yAxes = rails.map((rail, at) => [at === 0 ? "yaxis" : "yaxis2", { ...yAxisOf(`${capital(rail)} rail`), domain: domains[at] }]);
  return { margin: MARGIN, height: chartHeight(80 + panelHeight * rails.length), xaxis, ...Object.fromEntries(yAxes) };
}

function drawZoomable(target, { line }, description, traces, layout, onClick) {
  draw(target, description, traces, layout, onClick);
  target.on("plotly_relayout", (change) => {
    if (!("xaxis.range[0]" in change)) return;
    const form = byId("filters");
    form.elements.from.value = change["xaxis.range[0]"].toFixed(3);
    form.elements.to.value = change["xaxis.range[1]"].toFixed(3);
    if (log.lines.length > 1) form.elements.line.value = line;
    setTimeout(() => form.dispatchEvent(new Event("change"))); // once Plotly has finished with the chart
  });
}

// The latest reading along a line, against its limit, with the listed stretches above it.
function drawStrip(target, frame, listed) {
  const { view, measure, columns, rails, spansByRail } = frame;
  const worstByRail = spansByRail.map((spans) => {
    const worst = Array(columns.count).fill(null);
    for (const latest of latestReadings(view, spans, measure)) {
      const [first, end] = columns.coveredBy(latest.segment);
      for (let column = first; column < end; column++) if (isWorse(latest, worst[column], measure)) worst[column] = latest;
    }
    return worst;
  });
  const top = Math.max(1e-3, ...worstByRail.flat().map((each) => Math.max(each?.value ?? 0, each?.limit ?? 0)));
  const traces = worstByRail.flatMap((worst, at) => {
    const stretches = listed.filter((stretch) => stretch.rail === rails[at]);
    const own = [blankTrace(worst, top, columns), ...barTraces(worst, frame), ...listedTraces(stretches, 1.13 * top, columns)];
    return own.map((trace) => ({ ...trace, yaxis: panel(at) }));
  });
  const layout = railPanels(frame, 125, (rail) => axis(axisTitle(rail, measure), { range: [0, 1.42 * top] }));
  const choosePoint = (point) => choose(view, { segment: log.segmentsById.get(point.customdata) });
  drawZoomable(target, frame, `${measure.name} along the line`, traces, { ...layout, hovermode: "x" }, choosePoint);
}

// Hatching, so that a missing reading does not look like a low one.
function blankTrace(worst, top, { edgesKm }) {
  const edges = edgesKm.filter((_, column) => (worst[column] === null) !== (worst[column - 1] === null));
  const outline = edges.flatMap((edge, at) => (at % 2 ? [[edge, top], [edge, 0]] : [[edge, 0], [edge, top]]));
  const fillpattern = { shape: "/", fgcolor: COLOUR.grey, bgcolor: "#fff", size: 6, solidity: 0.25 };
  return areaTrace("Not measured", outline, { fillpattern, legendrank: 2000 });
}

function barTraces(worst, { measure, columns }) {
  const bars = nonEmpty(worst.map((each, column) => each && { ...each, left: columns.edgesKm[column], right: columns.edgesKm[column + 1] }));
  const outline = ({ left, right, value }) => [[left, 0], [left, value], [right, value], [right, 0]];
  const area = (name, fillcolor, own) => areaTrace(name, own.flatMap(outline), { fillcolor, line: { simplify: false } });
  const limited = bars.filter((bar) => bar.limit);
  const limits = [...new Set(limited.map((bar) => bar.limit))];
  const limitPoints = limited.flatMap(({ left, right, limit }, at) => {
    const goesOn = limited[at + 1]?.left === right && limited[at + 1].limit === limit;
    return goesOn ? [[left, limit], [right, limit]] : [[left, limit], [right, limit], GAP];
  });
  const label = ({ segment, value, time, isOver, isStale }) =>
    `<b>${reading(value, measure)}</b>${isOver ? ", over the limit" : ""}${isStale ? ", before it was ground" : ""}` +
    `<br>km ${chainage(segment.start, segment.stop)}<br>${day(time)}`;
  // An area takes no pointer, so an invisible line along the tops of the bars does.
  const tops = lineTrace("readings", bars.map((bar) => [(bar.left + bar.right) / 2, bar.value]), { width: 0 });
  return [
    area(limited.length ? "Under the limit" : "Latest reading", COLOUR.pale, bars.filter((bar) => !bar.isOver && !bar.isStale)),
    area("Over the limit", COLOUR.over, bars.filter((bar) => bar.isOver)),
    area("Ground or renewed since", COLOUR.rule, bars.filter((bar) => bar.isStale)),
    lineTrace(limits.length > 1 ? "Limit" : `Limit, ${withUnit(limits[0], measure)}`, limitPoints, LIMIT_LINE),
    { ...tops, text: bars.map(label), customdata: bars.map((bar) => bar.segment.id), hoverinfo: "text", showlegend: false },
  ];
}

// The most urgent are drawn last, and numbered where there is room.
function listedTraces(stretches, height, { edgesKm }) {
  const [from, to] = [edgesKm[0], edgesKm.at(-1)];
  const middle = (stretch) => (Math.max(from, stretch.start / 1000) + Math.min(to, stretch.stop / 1000)) / 2;
  const isWithin = (one, other, share) => Math.abs(middle(one) - middle(other)) < share * (to - from);
  const numbersTouch = (one, other) => isWithin(one, other, one.rank < 100 && other.rank < 100 ? 1 / 45 : 1 / 25);
  const numbered = spacedOut(stretches, numbersTouch, MOST_NUMBERS);
  // A crowd of signs would say nothing. The rest keep their line.
  const urgent = stretches.filter((stretch, at) => at < 2 * MOST_NUMBERS || stretch.kind === "over" || numbered.includes(stretch));
  const signed = [...new Set([...numbered, ...spacedOut(urgent, (one, other) => isWithin(one, other, 1 / 150), 150)])];
  return Object.entries(KINDS).reverse().flatMap(([kind, { marker }]) => {
    const ranges = stretches.filter((stretch) => stretch.kind === kind).map(({ start, stop }) => [start / 1000, stop / 1000]);
    const extents = joined(ranges, (to - from) / 500).flatMap(([start, stop]) => [[start, height], [stop, height], GAP]);
    const marked = signed.filter((stretch) => stretch.kind === kind);
    const numbers = marked.map((stretch) => (numbered.includes(stretch) ? `${stretch.rank}` : ""));
    const signs = signTrace(marked.map((stretch) => [middle(stretch), height]), numbers, marker);
    return [lineTrace("", extents, { color: marker.color, width: 2 }), signs];
  });
}

// Ranges with the gaps closed that are too narrow to see.
function joined(ranges, gap) {
  const kept = [];
  for (const [from, to] of ranges.sort((one, other) => one[0] - other[0])) {
    if (from - kept.at(-1)?.[1] < gap) kept.at(-1)[1] = to;
    else kept.push([from, to]);
  }
  return kept;
}

// A row of the heat map begins at a day with passes, and is tall enough to be seen. It is drawn around its days.
function rowsOf(spans) {
  const days = new Set();
  for (const { first, end } of spans) for (let entry = first; entry < end; entry++) days.add(Math.floor(log.time[entry] / DAY_S));
  const sorted = [...days].sort((one, other) => one - other);
  const least = (sorted.at(-1) - sorted[0]) / MOST_ROWS;
  const edges = [sorted[0]];
  for (const each of sorted) if (each > edges.at(-1) && each - edges.at(-1) >= least) edges.push(each);
  const usual = medianGap(edges);
  // A long pause gets a row of its own, which stays blank.
  const paused = edges.flatMap((each, at) => (edges[at + 1] - each > 3 * usual ? [each, each + usual] : each));
  const starts = [...paused, Math.max(edges.at(-1) + usual, sorted.at(-1) + 1)];
  const names = starts.slice(1).map((end, row) => {
    const own = sorted.filter((each) => starts[row] <= each && each < end);
    return own.length ? between(own[0] * DAY_S, own.at(-1) * DAY_S) : "";
  });
  const shift = (Math.min(usual, medianGap(sorted)) - 1) / 2;
  return { names, starts: starts.map((each) => each * DAY_S), edges: starts.map((each) => (each - shift) * DAY_S) };
}

function medianGap(days) {
  const gaps = days.slice(1).map((each, at) => each - days[at]);
  return gaps.sort((one, other) => one - other)[Math.floor(gaps.length / 2)] ?? 1;
}

function heatCells(spans, { measure, columns }, { names, starts }) {
  const cells = names.map(() => Array(columns.count).fill(null));
  for (const span of spans) {
    const [first, end] = columns.coveredBy(span.segment);
    let row = 0;
    for (const entry of entriesWhere(span, measure.hasValue)) {
      const value = measure.at(entry);
      while (starts[row + 1] <= log.time[entry]) row++;
      for (let column = first; column < end; column++) {
        if (cells[row][column] === null || isWorseValue(measure, value, cells[row][column])) cells[row][column] = value;
      }
    }
  }
  return cells;
}

// Darker is worse throughout, so that it reads in grey too. The hue breaks at the limit.
function heatScale(measure, limit, highest) {
  const [light, dark] = ["#e9f0f6", "#123c63"];
  if (!limit) return { cmin: 0, cmax: highest, colorscale: measure.is_low_bad ? [[0, dark], [1, light]] : [[0, light], [1, dark]] };
  const cmax = Math.min(2 * limit, Math.max(highest, 1.25 * limit));
  const at = limit / cmax;
  const tickvals = [0, limit / 2, limit, cmax];
  const ticktext = ["0", limit / 2, `Limit, ${limit}`, highest > cmax ? `${cmax}+` : figure(cmax)].map((text) => withUnit(text, measure));
  const colorscale = [[0, light], [at / 3, "#d3e1ee"], [at, "#6b9bc6"], [at, "#c2410c"], [1, "#4a1203"]];
  return { cmin: 0, cmax, colorscale, colorbar: { tickvals, ticktext } };
}

function drawHeat(target, frame, rows) {
  const { view, measure, columns, spansByRail } = frame;
  const grids = spansByRail.map((spans) => heatCells(spans, frame, rows));
  const highest = Math.max(1e-3, ...grids.flat().map((row) => Math.max(...row)));
  const limits = new Set(spansByRail.flat().flatMap((span) => span.segment.limits[measure.key] ?? []));
  const coloraxis = heatScale(measure, limits.size === 1 && [...limits][0], highest);
  coloraxis.colorbar = { ...coloraxis.colorbar, thickness: 10, outlinewidth: 0, xpad: 6, x: 1, ticksuffix: withUnit("", measure) };
  const maps = grids.map((z, at) => ({
    type: "heatmap",
    x: columns.edgesKm,
    y: rows.edges.map(iso),
    z,
    text: rows.names.map((date) => Array(columns.count).fill(date)),
    yaxis: panel(at),
    coloraxis: "coloraxis",
    hoverongaps: false,
    hovertemplate: `<b>${withUnit(highest < 20 ? "%{z:.1f}" : "%{z:.0f}", measure)}</b><br>km %{x:.3f}<br>%{text}<extra></extra>`,
  }));
  const work = spansByRail.map((spans, at) => {
    const marks = [...new Set(spans.flatMap((span) => span.segment.marks))].filter((mark) => renewsRail(mark) && mark.time_s < view.until);
    const points = marks.flatMap(({ from_m, to_m, time_s }) => [[from_m / 1000, iso(time_s)], [to_m / 1000, iso(time_s)], GAP]);
    return { ...lineTrace("Ground or renewed", points, { color: COLOUR.ink, width: 1.5, dash: "dot" }), yaxis: panel(at) };
  });
  const range = [iso(rows.edges[0]), iso(rows.edges.at(-1))];
  const tickformat = rows.edges.at(-1) - rows.edges[0] > 150 * DAY_S ? "%b %Y" : "%-d %b";
  const layout = railPanels(frame, 150, (rail) => axis(rail, { type: "date", range, tickformat, showgrid: false, nticks: 4 }));
  const choosePoint = ({ curveNumber: rail, pointNumber: [row, column] }) => {
    const isInColumn = ([first, end]) => first <= column && column < end;
    const spans = spansByRail[rail].filter((span) => isInColumn(columns.coveredBy(span.segment)));
    const worst = spans.find((span) => heatCells([span], frame, rows)[row][column] === grids[rail][row][column]);
    choose(view, { segment: worst.segment });
  };
  drawZoomable(target, frame, `${measure.name} by chainage and date`, [...maps, ...work], { ...layout, coloraxis }, choosePoint);
}
