// Each line's strip chart and heat map. Where segments share a column or a cell, it shows their worst.

const MOST_LINES = 4;
const MOST_ROWS = 70;
const MOST_LABELS = 15;
const ALONG_MARGIN = { l: 84, r: 104, t: 30, b: 42 };

// Each of the measures gets a strip chart, and the first the heat map too.
function showAlong(view, measures) {
  byId("lines").querySelectorAll(".js-plotly-plot").forEach(erase);
  if (!show("along", !log.is_fixed && view.spans.length > 0 && measures.length > 0)) return;
  const lines = [...new Set([...view.stretches.map((stretch) => stretch.line), ...view.lines])];
  fill("lines");
  for (const line of lines.slice(0, MOST_LINES)) showLine(view, line, measures);
  const hidden = lines.length - MOST_LINES;
  fill("lines-note", hidden > 0 && `${counted(hidden, "more line is", "more lines are")} not drawn. Choose a line in the filters to see it.`);
}

function showLine(view, line, measures) {
  const spans = view.spans.filter((span) => span.segment.line === line);
  const columns = columnsOf(spans, (byId("lines").clientWidth - ALONG_MARGIN.l - ALONG_MARGIN.r) / 2);
  const rails = ["left", "right"].filter((rail) => spans.some((span) => span.segment.rail === rail));
  const frame = { view, line, columns, rails, spansByRail: rails.map((rail) => spans.filter((span) => span.segment.rail === rail)) };
  const chart = (kind, title, ...notes) => {
    const target = element("div", { class: kind });
    const heading = element("h3", {}, log.lines.length > 1 && `${log.lines[line]}: `, title);
    byId("lines").append(element("figure", {}, heading, target, element("figcaption", {}, notes)));
    return target;
  };
  const listed = view.isListCurrent ? view.stretches.filter((stretch) => stretch.line === line) : [];
  const hasCars = new Set(log.states.filter((_, at) => view.passesByState[at]).map((state) => state.car)).size > 1;
  const homeOf = (stretch) => measures.find((each) => each.key === view.edition.standings[stretch.worst]?.limited) ?? measures[0];
  for (const [at, measure] of measures.entries()) {
    const stretches = listed.filter((stretch) => homeOf(stretch) === measure);
    const note = sentences(
      measure.meaning !== measures[at - 1]?.meaning && measure.meaning,
      measure.is_of_the_car && hasCars && "This log has several cars, each with a scale of its own.",
      !at && columns.isShared && `Each bar is the worst segment in ${distance(columns.width)}.`,
      !at && listed.length > 0 && "Numbers are those of the list.",
    );
    const hint = !at && element("span", { class: "on-screen" }, " Click to see a segment, or drag to zoom in.");
    drawStrip(chart("strip", `${measure.name}, as last measured`, note, hint), { ...frame, measure }, stretches);
  }
  const [rows, [measure]] = [rowsOf(spans), measures];
  const note = "Each cell is the worst reading of its place and time. White was not measured.";
  if (rows.names.length > 1) drawHeat(chart("heat", `${measure.name}, by date`, note), { ...frame, measure }, rows);
  else byId("lines").append(quiet("A map by chainage and date appears here when there are passes on two dates."));
}

// Whole segments wide, and never so narrow that a screen could drop one.
function columnsOf(spans, most) {
  let [from, to, shortest] = [Infinity, -Infinity, Infinity];
  for (const { segment } of spans) {
    [from, to, shortest] = [Math.min(from, segment.start), Math.max(to, segment.stop), Math.min(shortest, segment.stop - segment.start)];
  }
  const width = shortest * Math.ceil((to - from) / most / shortest);
  const count = Math.ceil((to - from) / width - 1e-6);
  return {
    width,
    count,
    isShared: width > shortest,
    edgesKm: Array.from({ length: count + 1 }, (_, column) => Math.min(to, from + column * width) / 1000),
    of: (segment) => [Math.floor((segment.start - from) / width + 1e-6), Math.ceil((segment.stop - from) / width - 1e-6)],
  };
}

// One panel for each rail, over a shared chainage.
function railPanels({ columns, rails }, yAxis) {
  const range = [columns.edgesKm[0], columns.edgesKm.at(-1)];
  const domains = rails.length > 1 ? [[0.54, 1], [0, 0.46]] : [[0, 1]];
  const xaxis = axis("Chainage, km", { range, anchor: panel(rails.length - 1), fixedrange: false, showgrid: false, ticks: "outside", tickcolor: COLOUR.grey });
  const layout = { margin: ALONG_MARGIN, xaxis };
  rails.forEach((rail, at) => (layout[`yaxis${at ? 2 : ""}`] = { ...yAxis(`${capital(rail)} rail`), domain: domains[at] }));
  return layout;
}

const panel = (at) => (at ? "y2" : "y");

function zoomOnDrag(target, line) {
  target.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change) setTimeout(() => zoomTo(line, change["xaxis.range[0]"], change["xaxis.range[1]"]));
  });
}
