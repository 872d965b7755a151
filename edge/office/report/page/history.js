// One segment over time, with its limit, its grindings and what is forecast.

const MOST_POINTS = 600;

function showHistory(view, span, standing, measure) {
  offer(byId("history-measure"), log.charted.map((each) => [each.key, each.name]), measure?.key);
  byId("history-measure").parentElement.hidden = !measure;
  drawHistory("history", view, span, standing, measure);
  const chi = log.measures.chi;
  const hasForecast = standing?.forecast && !standing.ground_s && !standing.failed_s && chi.at;
  if (show("forecast", Boolean(hasForecast) && measure !== chi)) drawHistory("forecast", view, span, standing, chi);
}

function drawHistory(name, view, span, standing, measure) {
  const target = byId(`${name}-chart`);
  erase(target);
  const entries = measure ? drawnEntries(span, measure) : [];
  if (!entries.length) return fill(`${name}-note`, measure ? `${measure.name} was not measured here.` : "There is nothing to chart until a baseline is calibrated.");
  const limit = span.segment.limits[measure.key];
  const isCurrent = standing && !standing.ground_s && !standing.failed_s;
  const dates = name === "history" && isCurrent && !standing.is_over && standing.dates_s;
  const forecast = isCurrent && measure.key === "chi" && standing.forecast;
  const ahead = forecast ? forecast.chi.map((_, step) => standing.time_s + (step + 1) * forecast.step_s) : [];
  const work = workOn(view, span);
  if (entries.length === 1 && !work.length) {
    const only = `${reading(measure.at(entries[0]), measure)} on ${when(log.time[entries[0]])}`;
    if (!dates && !forecast) return fill(`${name}-note`, `There is one reading so far: ${only}. A history begins with the next pass.`);
  }
  const times = [log.time[entries[0]], log.time[entries.at(-1)], ...(dates || []), ...ahead, ...work.map((each) => each.time_s)];
  const [from, to] = [Math.min(...times), Math.max(...times)];
  const margin = (to - from) / 30 || (log.is_fixed ? 300 : 3 * DAY_S);
  const across = [iso(from - margin), iso(to + margin)];
  const top = 1.12 * Math.max(1e-3, limit ?? 0, ...entries.map(measure.at), ...(forecast ? forecast.chi.flat() : []));
  const upright = (name, own, line) => own.length && {
    name, line, x: own.flatMap((time) => [iso(time), iso(time), null]), y: own.flatMap(() => [0, top, null]), mode: "lines", hoverinfo: "skip",
  };
  const band = (name, x, y, fillcolor) => ({ name, x: x.map(iso), y, mode: "none", fill: "toself", fillcolor, hoverinfo: "skip" });
  const traces = [
    dates && band("Limit date, 80% interval", [dates[0], dates[0], dates[2], dates[2]], [0, top, top, 0], "rgba(230, 159, 0, 0.22)"),
    dates && { ...upright("", [dates[1]], { color: COLOUR.due, width: 2 }), showlegend: false },
    forecast && forecast.chi.flat().every((chi) => chi !== null) &&
      band("80% interval", [...ahead, ...ahead.toReversed()], [...forecast.chi.map((step) => step[0]), ...forecast.chi.map((step) => step[2]).reverse()], "rgba(31, 95, 153, 0.16)"),
    forecast && {
      name: "Forecast", x: ahead.map(iso), y: forecast.chi.map((step) => step[1]), mode: "lines", line: { color: COLOUR.blue, dash: "dot" },
      text: forecast.chi.map((step, at) => `<b>${step[1]}</b>, forecast<br>${when(ahead[at])}`), hoverinfo: "text",
    },
    limit && { name: "Limit", x: across, y: [limit, limit], mode: "lines", line: LIMIT_LINE, hoverinfo: "skip" },
    upright("Ground or renewed", work.filter((each) => each.kind !== "failed").map((each) => each.time_s), { color: COLOUR.quiet, width: 1.5, dash: "dot" }),
    upright("Failed", work.filter((each) => each.kind === "failed").map((each) => each.time_s), { color: COLOUR.over, width: 1.5, dash: "dashdot" }),
    ...measuredTraces(entries, measure),
  ];
  const layout = { height: fitted(name === "history" ? 320 : 250), xaxis: dateAxis({ range: across }), yaxis: axis(axisTitle(measure), { range: [0, top] }) };
  draw(target, `${measure.name} over time`, traces, layout);
  fill(
    `${name}-note`,
    sentences(
      log.step_s ? `Each point is the worst pass in ${duration(log.step_s)} or more.` : span.end - span.first > MOST_POINTS && "Each point is the worst of the passes near it.",
      dates && "The shading is when the first limit is expected to be reached.",
      forecast && "The forecast is the trend network’s.",
      measure.meaning,
    ),
  );
}

// All that have a value, or the worst in each sliver of time.
function drawnEntries({ first, end }, measure) {
  const sliver = end - first > MOST_POINTS && (log.time[end - 1] - log.time[first]) / MOST_POINTS;
  const [worst, sign] = [new Map(), measure.is_low_bad ? -1 : 1];
  for (let entry = first; entry < end; entry++) {
    if (Number.isNaN(measure.at(entry))) continue;
    const key = sliver ? `${Math.floor(log.time[entry] / sliver)} ${log.life[entry]} ${stateOf(entry).car}` : entry;
    if (!worst.has(key) || sign * measure.at(entry) > sign * measure.at(worst.get(key))) worst.set(key, entry);
  }
  return [...worst.values()].sort((one, other) => one - other);
}

// No line crosses a grinding, or joins two cars whose readings cannot be compared.
function measuredTraces(entries, measure) {
  const cars = [...new Set(entries.map((entry) => stateOf(entry).car))];
  const groups = measure.is_of_the_car && cars.length > 1 ? cars : [null];
  return groups.map((car, number) => {
    const own = entries.filter((entry) => car === null || stateOf(entry).car === car);
    const broken = own.flatMap((entry, at) => (at && log.life[entry] !== log.life[own[at - 1]] ? [null, entry] : entry));
    const each = (read) => broken.map((entry) => (entry === null ? null : read(entry)));
    const label = (entry) => `<b>${reading(measure.at(entry), measure)}</b><br>${moment(log.time[entry])}<br>Car: ${literal(stateOf(entry).car)}`;
    return {
      name: car === null ? "Measured" : `Car ${literal(car)}`,
      legendrank: 1,
      x: each((entry) => iso(log.time[entry])),
      y: each(measure.at),
      text: each(label),
      hoverinfo: "text",
      mode: "lines+markers",
      line: { color: [COLOUR.blue, COLOUR.quiet, COLOUR.pale][number % 3], width: 1.5 },
      marker: { size: own.length > 100 ? 3 : 6, symbol: number },
    };
  });
}
