// The embedded log: unpacking it, filtering it, and reading a segment's history.

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float64: Float64Array };
export const log = {}; // filled by openLog

async function unpack(script) {
  const text = atob(script.textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const content = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
  const { part, kind } = script.dataset;
  return [part, kind === "json" ? await content.json() : new ARRAYS[kind](await content.arrayBuffer())];
}

// An entry is a pass, or the worst of a step's passes. A segment's entries run from `first` up to `end`, in time order.
export async function openLog() {
  const parts = Object.fromEntries(await Promise.all([...document.querySelectorAll("[data-part]")].map(unpack)));
  Object.assign(log, parts.summary, parts.history, { state: parts.state, count: parts.count, life: parts.life });
  log.time = new Float64Array(parts.ticks.length);
  for (const state of log.states) state.reasons = state.quality === "ok" ? [] : state.quality.split(";");
  let entry = 0;
  log.segments.forEach((segment, at) => {
    Object.assign(segment, { first: entry, end: entry + log.lengths[at], line: log.lines.indexOf(segment.line) });
    segment.marks = segment.marks.map((mark) => log.marks[mark]);
    for (let ticks = 0; entry < segment.end; entry++) {
      ticks += parts.ticks[entry];
      log.time[entry] = ticks * log.tick_s;
    }
  });
  log.segmentsById = new Map(log.segments.map((segment) => [segment.id, segment]));
  // A stretch says where it lies in the same way as a segment.
  for (const stretch of log.editions.flatMap((edition) => edition.stretches)) {
    Object.assign(stretch, { line: log.lines.indexOf(stretch.line), start: stretch.start_m, stop: stretch.end_m });
  }
  for (const [key, measure] of Object.entries(log.measures)) {
    const codes = parts[key];
    Object.assign(measure, { key }, log.scales[key]);
    if (!codes) continue;
    const values = Float64Array.from({ length: 256 ** codes.BYTES_PER_ELEMENT }, (_, code) => {
      const level = measure.low + (code - 1) * measure.step;
      return measure.is_ratio ? Math.exp(level) : level;
    });
    measure.at = (entry) => values[codes[entry]];
    measure.hasValue = (entry) => codes[entry] !== 0;
  }
  log.charted = Object.values(log.measures).filter((measure) => measure.at);
}

export const isLogEmpty = () => !log.segments.length && Object.values(log.selection).every((value) => value === null);
export const chartedMeasure = (key) => log.charted.find((measure) => measure.key === key);
export const stateOf = (entry) => log.states[log.state[entry]];
export const isUsable = (entry) => stateOf(entry).is_valid;
export const lengthOf = (segments) => segments.reduce((sum, segment) => sum + segment.stop - segment.start, 0);
export const renewsRail = (mark) => mark.kind !== "failed";
export const isWorseValue = (measure, value, other) => (measure.is_low_bad ? value < other : value > other);

export function entriesWhere({ first, end }, isWanted) {
  const entries = [];
  for (let entry = first; entry < end; entry++) if (isWanted(entry)) entries.push(entry);
  return entries;
}

// It searches from the end, which is far quicker in a long history.
export function lastEntryWhere({ first, end }, isWanted) {
  for (let entry = end - 1; entry >= first; entry--) if (isWanted(entry)) return entry;
  return null;
}

// The first of a segment's entries at or after a time.
function entryFrom(segment, time) {
  let [low, high] = [segment.first, segment.end];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (log.time[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The view is the part of the log that the filters leave. A span is a segment with its entries between the dates.
export function makeView(filters) {
  const covers = ({ line, start, stop }) => (filters.line ?? line) === line && stop > filters.from && start < filters.to;
  const view = { ...filters, spans: [], passesByState: log.states.map(() => 0), firstTime: Infinity, lastTime: -Infinity };
  for (const segment of log.segments.filter(covers)) {
    // Undated passes come first, and lie in no range of dates.
    let dated = segment.first;
    while (dated < segment.end && stateOf(dated).reasons.includes("undated")) dated++;
    const [first, end] = [Math.max(dated, entryFrom(segment, filters.since)), entryFrom(segment, filters.until)];
    for (let entry = filters.hasDates ? first : segment.first; entry < end; entry++) {
      view.passesByState[log.state[entry]] += log.count[entry];
    }
    if (first >= end) continue;
    view.spans.push({ segment, first, end });
    view.firstTime = Math.min(view.firstTime, log.time[first]);
    view.lastTime = Math.max(view.lastTime, log.time[end - 1]);
  }
  view.segments = view.spans.map((span) => span.segment);
  view.spansById = new Map(view.spans.map((span) => [span.segment.id, span]));
  view.passes = passesWhere(view, () => true);
  view.lines = [...new Set(view.segments.map((segment) => segment.line))];
  // An edition is the grinding list as it stood for a time. Where none was kept for the date, the latest stands in.
  const edition = log.editions.find((each) => (each.from_s ?? -Infinity) < view.until && view.until <= (each.to_s ?? Infinity));
  view.edition = edition ?? log.editions.at(-1);
  view.isListCurrent = Boolean(edition);
  view.standingOf = (segment) => view.edition.standings[segment.id];
  const meetsDates = (stretch) => !stretch.segments.length || stretch.segments.some((id) => view.spansById.has(id));
  view.stretches = view.edition.stretches.filter(covers).filter(meetsDates);
  return view;
}

export function passesWhere(view, isWanted) {
  return log.states.reduce((sum, state, at) => sum + (isWanted(state) ? view.passesByState[at] : 0), 0);
}

export const limitedMeasure = (view, segmentId) => chartedMeasure(view.edition.standings[segmentId]?.limited);
export const mainMeasures = () => log.main_measures.map(chartedMeasure).filter(Boolean);
export const usualMeasure = (view) => limitedMeasure(view, view.stretches[0]?.worst) ?? mainMeasures()[0] ?? log.charted[0];

// A segment's latest reading. One from before a grinding no longer describes the rail.
function latestOf(view, { segment, first, end }, measure) {
  const entry = lastEntryWhere({ first, end }, measure.hasValue);
  if (entry === null) return null;
  const [time, value, limit] = [log.time[entry], measure.at(entry), segment.limits[measure.key]];
  const isRenewed = segment.marks.some((mark) => renewsRail(mark) && time < mark.time_s && mark.time_s < view.until);
  const isStale = isRenewed || log.life[entry] !== log.life[end - 1];
  return { segment, time, value, limit, isStale, isOver: !isStale && value >= limit };
}

export const latestReadings = (view, spans, measure) => spans.map((span) => latestOf(view, span, measure)).filter(Boolean);

export function isWorse(one, other, measure) {
  if (!other) return true;
  if (one.isStale !== other.isStale) return other.isStale;
  if (one.isOver !== other.isOver) return one.isOver;
  return isWorseValue(measure, one.value, other.value);
}

export function worstOf(view, measure) {
  const readings = latestReadings(view, view.spans, measure);
  return readings.reduce((worst, each) => (isWorse(each, worst, measure) ? each : worst), null);
}
