// The part of the log that the filters leave.

function readFilters() {
  const { line, from, to, since, until } = byId("filters").elements;
  const or = (value, open) => (Number.isNaN(value) ? open : value);
  const metres = (input) => Math.round(input.valueAsNumber * 1e6) / 1e3;
  const filters = {
    line: line.value === "" ? null : +line.value,
    from: or(metres(from), -Infinity),
    to: or(metres(to), Infinity),
    since: or(since.valueAsNumber / 1000, -Infinity),
    until: or(until.valueAsNumber / 1000 + DAY_S, Infinity), // the day itself is included
  };
  if (filters.from > filters.to) [filters.from, filters.to] = [filters.to, filters.from];
  return { ...filters, hasDates: Number.isFinite(filters.since) || Number.isFinite(filters.until) };
}

function makeView(filters) {
  const covers = (line, from, to) => (filters.line ?? line) === line && to > filters.from && from < filters.to;
  const view = { ...filters, spans: [], passesByState: log.states.map(() => 0), firstTime: Infinity, lastTime: -Infinity };
  for (const segment of log.segments) {
    if (!covers(segment.line, segment.start, segment.stop)) continue;
    // Undated passes come first, and lie in no range of dates.
    let dated = segment.first;
    while (dated < segment.end && stateOf(dated).isUndated) dated++;
    const [first, end] = [Math.max(dated, entryFrom(segment, filters.since)), entryFrom(segment, filters.until)];
    for (let entry = filters.hasDates ? first : segment.first; entry < end; entry++) {
      view.passesByState[log.state[entry]] += log.count[entry];
    }
    if (first >= end) continue;
    view.spans.push({ segment, first, end });
    view.firstTime = Math.min(view.firstTime, log.time[first]);
    view.lastTime = Math.max(view.lastTime, log.time[end - 1]);
  }
  view.spansById = new Map(view.spans.map((span) => [span.segment.id, span]));
  view.passes = passesWhere(view, () => true);
  view.lines = [...new Set(view.spans.map((span) => span.segment.line))];
  // An edition is the grinding list as it stood for a time. Where none was kept for the date, the latest stands in.
  const edition = log.editions.find((each) => (each.from_s ?? -Infinity) < filters.until && filters.until <= (each.to_s ?? Infinity));
  view.edition = edition ?? log.editions.at(-1);
  view.isListCurrent = Boolean(edition);
  view.stretches = view.edition.stretches.filter(
    (stretch) => covers(stretch.line, stretch.start_m, stretch.end_m) && (!stretch.segments.length || stretch.segments.some((id) => view.spansById.has(id))),
  );
  return view;
}

function passesWhere(view, isWanted) {
  return log.states.reduce((sum, state, at) => sum + (isWanted(state) ? view.passesByState[at] : 0), 0);
}

// A segment's latest reading. One from before a grinding no longer describes the rail.
function latestOf(view, { segment, first, end }, measure) {
  const entry = lastMeasured(measure, first, end);
  if (entry < 0) return null;
  const [time, value, limit] = [log.time[entry], measure.at(entry), segment.limits[measure.key]];
  const isMarked = segment.marks.some((mark) => mark.kind !== "failed" && time < mark.time_s && mark.time_s < view.until);
  const isStale = isMarked || log.life[entry] !== log.life[end - 1];
  return { segment, entry, time, value, limit, isStale, isOver: !isStale && value >= limit };
}

function isWorse(one, other, measure) {
  if (!other || one.isStale !== other.isStale) return !other || other.isStale;
  if (one.isOver !== other.isOver) return one.isOver;
  return measure.is_low_bad ? one.value < other.value : one.value > other.value;
}

function worstOf(view, measure) {
  let worst = null;
  for (const span of view.spans) {
    const latest = latestOf(view, span, measure);
    if (latest && isWorse(latest, worst, measure)) worst = latest;
  }
  return worst;
}
