// A line by chainage and date.

// Each row begins at a day with passes, and is tall enough to be seen. It is drawn around its days, not after them.
function rowsOf(spans) {
  const days = new Set();
  for (const { first, end } of spans) for (let entry = first; entry < end; entry++) days.add(Math.floor(log.time[entry] / DAY_S));
  const sorted = [...days].sort((one, other) => one - other);
  const least = (sorted.at(-1) - sorted[0]) / MOST_ROWS;
  const edges = [sorted[0]];
  for (const each of sorted) if (each > edges.at(-1) && each - edges.at(-1) >= least) edges.push(each);
  const usual = median(edges.slice(1).map((each, at) => each - edges[at])) ?? 1;
  // A long pause gets a row of its own, which stays blank.
  const paused = edges.flatMap((each, at) => (edges[at + 1] - each > 3 * usual ? [each, each + usual] : each));
  const starts = [...paused, Math.max(edges.at(-1) + usual, sorted.at(-1) + 1)];
  const names = starts.slice(1).map((end, row) => {
    const own = sorted.filter((each) => starts[row] <= each && each < end);
    return own.length ? between(own[0] * DAY_S, own.at(-1) * DAY_S) : "";
  });
  const shift = (Math.min(usual, median(sorted.slice(1).map((each, at) => each - sorted[at])) ?? 1) - 1) / 2;
  return { names, starts: starts.map((each) => each * DAY_S), edges: starts.map((each) => (each - shift) * DAY_S) };
}

const median = (values) => values.sort((one, other) => one - other)[values.length >> 1];

function heatCells(spans, { measure, columns }, { names, starts }) {
  const cells = names.map(() => Array(columns.count).fill(null));
  const sign = measure.is_low_bad ? -1 : 1;
  for (const span of spans) {
    const [first, end] = columns.of(span.segment);
    for (let entry = span.first, row = 0; entry < span.end; entry++) {
      const value = measure.at(entry);
      if (Number.isNaN(value)) continue;
      while (starts[row + 1] <= log.time[entry]) row++;
      const cellsOfRow = cells[row];
      for (let column = first; column < end; column++) {
        if (cellsOfRow[column] === null || sign * value > sign * cellsOfRow[column]) cellsOfRow[column] = value;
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
  const { view, line, measure, columns, rails, spansByRail } = frame;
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
  const marks = spansByRail.map((spans) =>
    [...new Set(spans.flatMap((span) => span.segment.marks))].filter((mark) => mark.kind !== "failed" && mark.time_s < view.until),
  );
  const work = marks.map((own, at) => own.length && {
    name: "Ground or renewed",
    x: own.flatMap((mark) => [mark.from_m / 1000, mark.to_m / 1000, null]),
    y: own.flatMap((mark) => [iso(mark.time_s), iso(mark.time_s), null]),
    yaxis: panel(at),
    mode: "lines",
    line: { color: COLOUR.ink, width: 1.5, dash: "dot" },
    hoverinfo: "skip",
    showlegend: at === marks.findIndex((each) => each.length),
  });
  const range = [iso(rows.edges[0]), iso(rows.edges.at(-1))];
  const tickformat = rows.edges.at(-1) - rows.edges[0] > 150 * DAY_S ? "%b %Y" : "%-d %b";
  const layout = railPanels(frame, (rail) => axis(rail, { type: "date", range, tickformat, showgrid: false, nticks: 4 }));
  const choosePoint = ({ curveNumber, pointNumber: [row, column] }) => {
    const spans = spansByRail[curveNumber].filter(({ segment }) => columns.of(segment)[0] <= column && column < columns.of(segment)[1]);
    const worst = spans.find((span) => heatCells([span], frame, rows)[row][column] === grids[curveNumber][row][column]);
    choose({ segment: worst.segment });
  };
  const height = fitted(80 + 150 * rails.length);
  draw(target, `${measure.name} by chainage and date`, [...maps, ...work], { ...layout, coloraxis, height }, choosePoint);
  zoomOnDrag(target, line);
}
