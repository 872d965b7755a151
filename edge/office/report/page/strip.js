// The latest reading along a line, against its limit, with the listed stretches above it.

function drawStrip(target, frame, listed) {
  const { view, line, measure, columns, rails, spansByRail } = frame;
  const worstByRail = spansByRail.map((spans) => {
    const worst = Array(columns.count).fill(null);
    for (const span of spans) {
      const latest = latestOf(view, span, measure);
      const [first, end] = columns.of(span.segment);
      for (let column = first; latest && column < end; column++) if (isWorse(latest, worst[column], measure)) worst[column] = latest;
    }
    return worst;
  });
  const top = Math.max(1e-3, ...worstByRail.flat().map((each) => Math.max(each?.value ?? 0, each?.limit ?? 0)));
  const traces = worstByRail.flatMap((worst, at) => {
    const stretches = listed.filter((stretch) => stretch.rail === rails[at]);
    const own = [blankTrace(worst, top, columns), ...barTraces(worst, frame), ...listedTraces(stretches, 1.13 * top, columns)];
    return own.filter((trace) => trace.x.length).map((trace) => ({ ...trace, yaxis: panel(at) }));
  });
  traces.forEach((trace, at) => (trace.showlegend ??= traces.findIndex((other) => other.name === trace.name) === at));
  const layout = railPanels(frame, (rail) => axis(measure.unit ? `${rail}, ${measure.unit}` : rail, { range: [0, 1.42 * top] }));
  const height = fitted(80 + 125 * rails.length);
  const choosePoint = (point) => choose({ segment: log.segmentsById.get(point.customdata) });
  draw(target, `${measure.name} along the line`, traces, { ...layout, height, hovermode: "x" }, choosePoint);
  zoomOnDrag(target, line);
}

// So that no reading does not pass for a low one.
function blankTrace(worst, top, { edgesKm }) {
  const edges = edgesKm.filter((_, column) => (worst[column] === null) !== (worst[column - 1] === null));
  return {
    name: "Not measured",
    legendrank: 2000,
    x: edges.flatMap((edge) => [edge, edge]),
    y: edges.flatMap((_, at) => (at % 2 ? [top, 0] : [0, top])),
    mode: "none",
    fill: "toself",
    fillpattern: { shape: "/", fgcolor: COLOUR.grey, bgcolor: "#fff", size: 6, solidity: 0.25 },
    hoverinfo: "skip",
  };
}

function barTraces(worst, { measure, columns }) {
  const bars = worst.flatMap((each, column) => (each ? { ...each, left: columns.edgesKm[column], right: columns.edgesKm[column + 1] } : []));
  const area = (name, colour, own) => ({
    name,
    x: own.flatMap((bar) => [bar.left, bar.left, bar.right, bar.right]),
    y: own.flatMap((bar) => [0, bar.value, bar.value, 0]),
    line: { simplify: false },
    mode: "none",
    fill: "toself",
    fillcolor: colour,
    hoverinfo: "skip",
  });
  const limited = bars.filter((bar) => bar.limit);
  const limits = [...new Set(limited.map((bar) => bar.limit))];
  const isJoined = (bar, next) => next?.left === bar.right && next.limit === bar.limit;
  const label = ({ segment, value, time, isOver, isStale }) =>
    `<b>${reading(value, measure)}</b>${isOver ? ", over the limit" : isStale ? ", before it was ground" : ""}` +
    `<br>km ${chainage(segment.start, segment.stop)}<br>${day(time)}`;
  return [
    area(limited.length ? "Under the limit" : "Latest reading", COLOUR.pale, bars.filter((bar) => !bar.isOver && !bar.isStale)),
    area("Over the limit", COLOUR.over, bars.filter((bar) => bar.isOver)),
    area("Ground or renewed since", COLOUR.rule, bars.filter((bar) => bar.isStale)),
    {
      name: limits.length > 1 ? "Limit" : `Limit, ${withUnit(limits[0], measure)}`,
      x: limited.flatMap((bar, at) => [bar.left, bar.right, ...(isJoined(bar, limited[at + 1]) ? [] : [null])]),
      y: limited.flatMap((bar, at) => [bar.limit, bar.limit, ...(isJoined(bar, limited[at + 1]) ? [] : [null])]),
      mode: "lines",
      line: LIMIT_LINE,
      hoverinfo: "skip",
    },
    {
      name: "readings",
      x: bars.map((bar) => (bar.left + bar.right) / 2),
      y: bars.map((bar) => bar.value),
      text: bars.map(label),
      customdata: bars.map((bar) => bar.segment.id),
      mode: "lines",
      line: { width: 0 },
      hoverinfo: "text",
      showlegend: false,
    },
  ];
}

// The most urgent are drawn last, and numbered where there is room.
function listedTraces(stretches, height, { edgesKm }) {
  const [from, to] = [edgesKm[0], edgesKm.at(-1)];
  const middle = (stretch) => (Math.max(from, stretch.start_m / 1000) + Math.min(to, stretch.end_m / 1000)) / 2;
  const numbered = spacedOut(stretches, (one, other) => Math.abs(middle(one) - middle(other)) < (to - from) / (other.rank < 100 && one.rank < 100 ? 45 : 25));
  // A crowd of signs would say nothing. The rest keep their line.
  const urgent = stretches.filter((stretch, at) => at < 2 * MOST_LABELS || stretch.kind === "over" || numbered.includes(stretch));
  const signed = [...new Set([...numbered, ...spacedOut(urgent, (one, other) => Math.abs(middle(one) - middle(other)) < (to - from) / 150, 150)])];
  return Object.entries(KINDS).reverse().flatMap(([kind, { name, colour, symbol, size }]) => {
    const [own, marked] = [stretches, signed].map((list) => list.filter((stretch) => stretch.kind === kind));
    const parts = joined(own.map((stretch) => [stretch.start_m / 1000, stretch.end_m / 1000]), (to - from) / 500);
    const extent = {
      x: parts.flatMap((part) => [...part, null]),
      y: parts.flatMap(() => [height, height, null]),
      mode: "lines",
      line: { color: colour, width: 2 },
      showlegend: false,
    };
    const signs = {
      name,
      x: marked.map(middle),
      y: marked.map(() => height),
      text: marked.map((stretch) => (numbered.includes(stretch) ? `${stretch.rank}` : "")),
      mode: "markers+text",
      textposition: "top center",
      textfont: { color: COLOUR.ink },
      marker: { color: colour, symbol, size },
      cliponaxis: false,
      showlegend: false,
    };
    return [extent, signs].map((trace) => ({ ...trace, hoverinfo: "skip" }));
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

// The first few, leaving out any that would lie on an earlier one.
function spacedOut(items, isNear, most = MOST_LABELS) {
  const kept = [];
  for (const item of items) if (kept.length < most && !kept.some((other) => isNear(item, other))) kept.push(item);
  return kept;
}
