// The chosen stretch or segment: its standing, its history, its spectrum, and the work done on it.

import { areaTrace, axis, axisTitle, chartHeight, COLOUR, dateAxis, draw, erase, escaped, GAP, LIMIT_LINE, lineTrace } from "./charts.js";
import { byId, element, fact, fill, fillSentences, notice, quiet, setOptions, show, small, table, withCode } from "./elements.js";
import { capital, chainage, DAY_S, duration, iso, km, moment, place, reading, shortBetween, when, whole, withUnit } from "./format.js";
import { chartedMeasure, entriesWhere, isUsable, isWorseValue, log, renewsRail, stateOf, usualMeasure, worstOf } from "./log.js";

const WORK = { ground: "Ground", renewed: "Renewed", failed: "Marked as failed" };
const UNRECORDED_WORK = { name: "Probably ground", note: "The level dropped by this date, but no work is recorded." };
const MOST_POINTS = 600;
// What the reader has chosen, apart from the filters.
export const choices = { place: null, alongMeasure: null, historyMeasure: null };

export function choose(view, chosen) {
  choices.place = chosen;
  showDetail(view);
  byId("detail-title").focus({ preventScroll: true });
  byId("detail-title").scrollIntoView();
}

export function chooseStretch(view, stretch) {
  if (stretch.worst !== null) choose(view, { stretch, segment: log.segmentsById.get(stretch.worst) });
}

// What the reader chose, while the filters leave it; or else the worst.
export function chosenOrWorst(view) {
  const chosen = choices.place;
  if (chosen && view.spansById.has(chosen.segment.id) && (!chosen.stretch || view.stretches.includes(chosen.stretch))) return chosen;
  const stretch = view.stretches.find((each) => each.worst !== null);
  if (stretch) return { stretch, segment: log.segmentsById.get(stretch.worst) };
  const measure = usualMeasure(view);
  return { segment: (measure && worstOf(view, measure)?.segment) ?? view.segments[0] };
}

export function markChosenRow(stretch) {
  for (const row of byId("stretches").querySelectorAll("tbody tr")) row.ariaCurrent = Number(row.dataset.rank) === stretch?.rank ? "true" : null;
}

export function showDetail(view) {
  const { stretch, segment } = chosenOrWorst(view);
  markChosenRow(stretch);
  if (!show("detail", Boolean(segment))) return;
  const own = view.standingOf(segment);
  const ownMeasure = chartedMeasure(own?.limited) ?? (own?.forecast ? chartedMeasure("chi") : null);
  const measure = choices.historyMeasure ?? ownMeasure ?? choices.alongMeasure ?? usualMeasure(view);
  // A stretch reaches its limit when its first segment does.
  const standing = stretch?.kind === "due" ? { ...own, dates_s: stretch.dates_s } : own;
  const span = view.spansById.get(segment.id) ?? { segment, first: segment.end, end: segment.end };
  fill("detail-title", stretch ? `No. ${stretch.rank}: ${place(stretch)}` : capital(place(segment)));
  const within = stretch ? null : view.stretches.find((each) => each.segments.includes(segment.id));
  fillSentences(
    "detail-note",
    stretch?.segments.length > 1 && `Shown by its worst segment, km ${chainage(segment.start, segment.stop)}.`,
    within && `Part of No. ${within.rank} in the list.`,
    standing ? `Measured on ${when(standing.time_s)}${standing.speed_kmh ? ` at ${standing.speed_kmh} km/h` : ""}.` : "No pass here could be measured.",
    standing?.ground_s && `It was ground or renewed on ${when(standing.ground_s)}, so these figures are of the rail before that.`,
    standing && !view.isListCurrent && "These figures and the spectrum are the latest, whatever the dates chosen.",
  );
  notice("facts", standing && factsOf(standing, segment));
  showPicker(view, segment);
  const work = workOn(view, span);
  showHistory(span, work, view.isListCurrent ? standing : null, measure);
  showSpectrum(standing);
  showWork(view, span, work, measure);
}

function factsOf(standing, segment) {
  const { limited, level, wavelength_mm, chi, corrugated, life_left: life } = standing;
  const measure = log.measures[limited];
  const share = (value) => `${whole(100 * value)}%`;
  const lacks = (code) => standing.unavailable?.includes(code);
  return [
    measure && fact(measure.name, reading(level, measure), `the limit is ${withUnit(segment.limits[limited], measure)}`),
    fact("Reaches the limit", ...limitFact(standing, lacks)),
    wavelength_mm > 0 && fact("Main wavelength", `${wavelength_mm} mm`, !corrugated && "healthy rail has one too"),
    limited !== "chi" && chi !== undefined && fact(log.measures.chi.name, chi.toFixed(1), corrugated ? "corrugated" : "healthy rail is under 4"),
    life
      ? fact("Life left", share(life[1]), life[0] !== null && life[2] > 0 && `80% interval: ${share(life[0])} to ${share(life[2])}`)
      : fact("Life left", "–", lacks("no_life_model") ? "needs a trained network" : "the network does not apply here"),
  ];
}

function limitFact({ failed_s, ground_s, is_over, dates_s }, lacks) {
  if (failed_s) return ["Failed", `marked on ${when(failed_s)}`];
  if (ground_s) return ["–", "needs new passes"];
  if (is_over) return [element("span", { class: "over" }, "Over it now")];
  if (dates_s) return [when(dates_s[1]), `80% interval: ${shortBetween(dates_s[0], dates_s[2])}`];
  return ["–", lacks("no_limit") ? "no limit is set" : lacks("no_growth") ? "too few passes, or too little growth" : "the limit could not be measured"];
}

function showPicker(view, segment) {
  const { line, rail, at } = byId("picker").elements;
  const rails = new Set(view.segments.filter((each) => each.line === segment.line).map((each) => each.rail));
  setOptions(line, view.lines.map((each) => [each, log.lines[each]]), segment.line);
  setOptions(rail, [...rails].sort().map((each) => [each, capital(each)]), segment.rail);
  line.parentElement.hidden = view.lines.length < 2;
  at.step = (segment.stop - segment.start) / 1000; // so that the arrow keys walk along the rail
  at.value = km(segment.start);
  show("back", view.stretches.length > 0);
}

// Shows the segment that is nearest to what the picker says.
export function followPicker(view) {
  const { line, rail, at } = byId("picker").elements;
  const metres = (at.valueAsNumber || 0) * 1000 + 0.5;
  const away = (each) => Math.max(0, each.start - metres, metres - each.stop) + (each.rail === rail.value ? 0 : 1e9);
  const onLine = view.segments.filter((each) => each.line === Number(line.value));
  choices.place = { segment: onLine.reduce((nearest, each) => (away(each) < away(nearest) ? each : nearest)) };
  showDetail(view);
}

function showHistory(span, work, standing, measure) {
  setOptions(byId("history-measure"), log.charted.map((each) => [each.key, each.name]), measure?.key);
  byId("history-measure").parentElement.hidden = !measure;
  // Work or a failure since the last pass ends what was predicted.
  const outlook = standing && !standing.ground_s && !standing.failed_s ? standing : {};
  drawHistory("history", span, work, measure, outlook, outlook.is_over ? null : outlook.dates_s);
  const chi = chartedMeasure("chi");
  if (show("forecast", Boolean(outlook.forecast && chi) && measure !== chi)) drawHistory("forecast", span, work, chi, outlook, null);
}

// `dates` are the earliest, the likeliest and the latest at which the limit is reached.
function drawHistory(name, span, work, measure, outlook, dates) {
  const target = byId(`${name}-chart`);
  erase(target);
  const entries = measure ? drawnEntries(span, measure) : [];
  if (!entries.length) return fill(`${name}-note`, measure ? `${measure.name} was not measured here.` : "There is nothing to chart until a baseline is calibrated.");
  const limit = span.segment.limits[measure.key];
  const forecast = measure.key === "chi" && outlook.forecast;
  const steps = forecast ? forecast.chi.map(([low, chi, high], at) => ({ low, chi, high, time_s: outlook.time_s + (at + 1) * forecast.step_s })) : [];
  if (entries.length === 1 && !work.length && !dates && !forecast) {
    const only = `${reading(measure.at(entries[0]), measure)} on ${when(log.time[entries[0]])}`;
    return fill(`${name}-note`, `There is one reading so far: ${only}. A history begins with the next pass.`);
  }
  const timesOf = (items) => items.map((each) => each.time_s);
  const times = [log.time[entries[0]], log.time[entries.at(-1)], ...(dates ?? []), ...timesOf(steps), ...timesOf(work)];
  const [from, to] = [Math.min(...times), Math.max(...times)];
  const margin = (to - from) / 30 || (log.is_fixed ? 300 : 3 * DAY_S);
  const across = [iso(from - margin), iso(to + margin)];
  const top = 1.12 * Math.max(1e-3, limit ?? 0, ...entries.map(measure.at), ...(forecast ? forecast.chi.flat() : []));
  const upright = (time) => [[iso(time), 0], [iso(time), top]];
  const uprights = (name, own, line) => lineTrace(name, own.flatMap((time) => [...upright(time), GAP]), line);
  const traces = [
    dates && areaTrace("Limit date, 80% interval", [...upright(dates[0]), ...upright(dates[2]).reverse()], { fillcolor: "rgba(230, 159, 0, 0.22)" }),
    dates && uprights("", [dates[1]], { color: COLOUR.due, width: 2 }),
    ...forecastTraces(steps),
    limit && lineTrace("Limit", across.map((date) => [date, limit]), LIMIT_LINE),
    uprights("Ground or renewed", timesOf(work.filter(renewsRail)), { color: COLOUR.quiet, width: 1.5, dash: "dot" }),
    uprights("Failed", timesOf(work.filter((each) => !renewsRail(each))), { color: COLOUR.over, width: 1.5, dash: "dashdot" }),
    ...measuredTraces(entries, measure),
  ];
  const yaxis = axis(axisTitle(measure.name, measure), { range: [0, top] });
  const layout = { height: chartHeight(name === "history" ? 320 : 250), xaxis: dateAxis(across), yaxis };
  draw(target, `${measure.name} over time`, traces, layout);
  fillSentences(
    `${name}-note`,
    log.step_s ? `Each point is the worst pass in ${duration(log.step_s)} or more.` : span.end - span.first > MOST_POINTS && "Each point is the worst of the passes near it.",
    dates && "The shading is when the first limit is expected to be reached.",
    forecast && "The forecast is the trend network’s.",
    measure.meaning,
  );
}

function forecastTraces(steps) {
  const pointsOf = (key) => steps.map((step) => [iso(step.time_s), step[key]]);
  const hasInterval = steps.every(({ low, chi, high }) => ![low, chi, high].includes(null));
  const interval = areaTrace("80% interval", [...pointsOf("low"), ...pointsOf("high").reverse()], { fillcolor: "rgba(31, 95, 153, 0.16)" });
  const line = lineTrace("Forecast", pointsOf("chi"), { color: COLOUR.blue, dash: "dot" });
  const text = steps.map((step) => `<b>${step.chi}</b>, forecast<br>${when(step.time_s)}`);
  return [hasInterval && interval, { ...line, text, hoverinfo: "text" }];
}

// All that have a value, or the worst in each sliver of time.
function drawnEntries({ first, end }, measure) {
  const sliver = end - first > MOST_POINTS && (log.time[end - 1] - log.time[first]) / MOST_POINTS;
  const worst = new Map();
  for (const entry of entriesWhere({ first, end }, measure.hasValue)) {
    const key = sliver ? `${Math.floor(log.time[entry] / sliver)} ${log.life[entry]} ${stateOf(entry).car}` : entry;
    if (!worst.has(key) || isWorseValue(measure, measure.at(entry), measure.at(worst.get(key)))) worst.set(key, entry);
  }
  return [...worst.values()].sort((one, other) => one - other);
}

// No line crosses a grinding, or joins two cars whose readings cannot be compared.
function measuredTraces(entries, measure) {
  const cars = [...new Set(entries.map((entry) => stateOf(entry).car))];
  const groups = measure.is_of_the_car && cars.length > 1 ? cars : [null];
  return groups.map((car, number) => {
    const own = entries.filter((entry) => car === null || stateOf(entry).car === car);
    const broken = own.flatMap((entry, at) => (at > 0 && log.life[entry] !== log.life[own[at - 1]] ? [null, entry] : entry));
    const points = broken.map((entry) => (entry === null ? GAP : [iso(log.time[entry]), measure.at(entry)]));
    const label = (entry) => `<b>${reading(measure.at(entry), measure)}</b><br>${moment(log.time[entry])}<br>Car: ${escaped(stateOf(entry).car)}`;
    const text = broken.map((entry) => (entry === null ? null : label(entry)));
    const line = { color: [COLOUR.blue, COLOUR.quiet, COLOUR.pale][number % 3], width: 1.5 };
    const marker = { size: own.length > 100 ? 3 : 6, symbol: number };
    const trace = lineTrace(car === null ? "Measured" : `Car ${escaped(car)}`, points, line);
    return { ...trace, mode: "lines+markers", marker, text, hoverinfo: "text", legendrank: 1 };
  });
}

function showSpectrum(standing) {
  const target = byId("spectrum-chart");
  erase(target);
  if (!show("spectrum", !log.is_fixed)) return;
  if (!standing?.spectrum_db) return fill("spectrum-note", withCode("There is no spectrum in micrometres here. It takes a sound pass, and `railedge calibrate response`."));
  const x = log.third_octaves_mm;
  const hovertemplate = "<b>%{y:.0f} dB</b> at %{x} mm<extra></extra>";
  const traces = [
    { name: "This rail", x, y: standing.spectrum_db, mode: "lines+markers", line: { color: COLOUR.blue, width: 2 }, marker: { size: 5 }, hovertemplate },
    { name: "ISO 3095", x, y: log.iso_3095_db, mode: "lines", line: LIMIT_LINE, hovertemplate },
  ];
  const xaxis = axis("Wavelength, mm", { type: "log", range: [3.05, 0.95], tickvals: [1000, 300, 100, 30, 10] });
  draw(target, "Third-octave roughness against ISO 3095", traces, { height: chartHeight(320), xaxis, yaxis: axis("Level, dB re 1 µm") });
  fill("spectrum-note", "By third octaves. ISO 3095 describes a smooth test track, and is no grinding limit.");
}

// Marks, and lives that began with none. A life that the next pass took back is left out.
function workOn(view, { segment, first, end }) {
  const work = segment.marks.filter((mark) => view.since <= mark.time_s && mark.time_s < view.until).map((mark) => ({ ...mark, name: WORK[mark.kind] }));
  const usable = entriesWhere({ first, end }, isUsable);
  usable.forEach((entry, at) => {
    const [before, after] = [usable[at - 1], usable[at + 1]];
    const beginsLife = log.life[entry] > log.life[before] && !(log.life[after] < log.life[entry]);
    const explainsIt = (mark) => renewsRail(mark) && log.time[before] <= mark.time_s && mark.time_s < log.time[entry] + log.tick_s;
    if (beginsLife && !segment.marks.some(explainsIt)) work.push({ time_s: log.time[entry], ...UNRECORDED_WORK });
  });
  return work.sort((one, other) => one.time_s - other.time_s);
}

function showWork(view, span, work, measure) {
  if (!work.length) return fill("work", quiet(`No grinding, renewal or failure is recorded${view.hasDates ? " between these dates" : ""}.`));
  const renewals = work.filter(renewsRail);
  const entries = measure ? entriesWhere(span, measure.hasValue) : [];
  const entriesBetween = (from = -Infinity, to = Infinity) => entries.filter((entry) => from <= log.time[entry] && log.time[entry] < to);
  renewals.forEach((renewal, at) => {
    renewal.before = entriesBetween(renewals[at - 1]?.time_s, renewal.time_s).at(-1);
    renewal.after = entriesBetween(renewal.time_s, renewals[at + 1]?.time_s)[0];
  });
  const cell = (entry) => (entry === undefined ? null : [reading(measure.at(entry), measure), small(when(log.time[entry]))]);
  const change = ({ before, after }) => {
    if (before === undefined || after === undefined || (measure.is_of_the_car && stateOf(before).car !== stateOf(after).car)) return null;
    const ratio = measure.at(after) / measure.at(before);
    return `${whole(Math.abs(100 * (ratio - 1)))}% ${ratio > 1 ? "higher" : "lower"}`;
  };
  const columns = [
    ["Date", (each) => when(each.time_s), "tight"],
    ["Work", (each) => [each.name, !log.is_fixed && each.kind && small(`km ${chainage(each.from_m, each.to_m)}`)], "tight"],
    measure && [`${measure.name}, before`, (each) => cell(each.before), "number"],
    measure && ["After", (each) => cell(each.after), "number"],
    measure?.is_ratio && ["Change", change, "number"],
    ["Note", (each) => each.note, "note"],
  ];
  fill("work", table(columns, work));
}
