// The embedded log: unpacking it, and reading a segment's history.

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float64: Float64Array };
let log;

async function unpack(script) {
  const text = atob(script.textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const content = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
  const { part, kind } = script.dataset;
  return [part, kind === "json" ? await content.json() : new ARRAYS[kind](await content.arrayBuffer())];
}

// An entry is a pass, or the worst of a step's passes. A segment's entries run from `first` up to `end`, in time order.
async function openLog() {
  const parts = Object.fromEntries(await Promise.all([...document.querySelectorAll("[data-part]")].map(unpack)));
  log = { ...parts.summary, ...parts.history, state: parts.state, count: parts.count, life: parts.life };
  log.time = new Float64Array(parts.ticks.length);
  for (const state of log.states) {
    state.reasons = state.quality === "ok" ? [] : state.quality.split(";");
    state.isUndated = state.reasons.includes("undated");
  }
  let entry = 0;
  log.segments.forEach((segment, at) => {
    Object.assign(segment, { first: entry, end: entry + log.lengths[at], line: log.lines.indexOf(segment.line) });
    segment.marks = segment.marks.map((mark) => log.marks[mark]);
    for (let ticks = 0; entry < segment.end; entry++) log.time[entry] = (ticks += parts.ticks[entry]) * log.tick_s;
  });
  log.segmentsById = new Map(log.segments.map((segment) => [segment.id, segment]));
  for (const stretch of log.editions.flatMap((edition) => edition.stretches)) stretch.line = log.lines.indexOf(stretch.line);
  for (const [key, measure] of Object.entries(log.measures)) {
    const codes = parts[key];
    Object.assign(measure, { key }, log.scales[key]);
    if (!codes) continue;
    const values = Float64Array.from({ length: 256 ** codes.BYTES_PER_ELEMENT }, (_, code) => {
      const level = measure.low + (code - 1) * measure.step;
      return code === 0 ? NaN : measure.is_ratio ? Math.exp(level) : level;
    });
    measure.at = (entry) => values[codes[entry]];
  }
  log.charted = Object.values(log.measures).filter((measure) => measure.at);
}

const stateOf = (entry) => log.states[log.state[entry]];

// The last entry with a value, searching back from `end` to `first`. -1 with none.
function lastMeasured(measure, first, end) {
  let entry = end - 1;
  while (entry >= first && Number.isNaN(measure.at(entry))) entry--;
  return entry >= first ? entry : -1;
}

// The first of a segment's entries at or after a time.
function entryFrom(segment, time) {
  let [low, high] = [segment.first, segment.end];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (log.time[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
