// The chosen stretch or segment: its standing, its spectrum, and the work done on it.

const WORK = { ground: "Ground", renewed: "Renewed", failed: "Marked as failed" };

function showDetail(view, { stretch, segment }, measure) {
  markChosenRow(stretch);
  if (!show("detail", Boolean(segment))) return;
  const own = view.edition.standings[segment.id];
  // A stretch reaches its limit when its first segment does.
  const standing = stretch?.kind === "due" ? { ...own, dates_s: stretch.dates_s } : own;
  const span = view.spansById.get(segment.id) ?? { segment, first: segment.end, end: segment.end };
  const [from, to] = stretch ? [stretch.start_m, stretch.end_m] : [segment.start, segment.stop];
  const where = place(segment.line, segment.rail, from, to);
  fill("detail-title", stretch ? `No. ${stretch.rank}: ${where}` : capital(where));
  const within = stretch ? null : view.stretches.find((each) => each.segments.includes(segment.id));
  fill(
    "detail-note",
    sentences(
      stretch?.segments.length > 1 && `Shown by its worst segment, km ${chainage(segment.start, segment.stop)}.`,
      within && `Part of No. ${within.rank} in the list.`,
      standing ? `Measured on ${when(standing.time_s)}${standing.speed_kmh ? ` at ${standing.speed_kmh} km/h` : ""}.` : "No pass here could be measured.",
      standing?.ground_s && `It was ground or renewed on ${when(standing.ground_s)}, so these figures are of the rail before that.`,
      standing && !view.isListCurrent && "These figures and the spectrum are the latest, whatever the dates chosen.",
    ),
  );
  notice("facts", standing && factsOf(standing, segment));
  showPicker(view, segment);
  showHistory(view, span, view.isListCurrent ? standing : null, measure);
  showSpectrum(standing);
  showWork(view, span, measure);
}

function factsOf(standing, segment) {
  const { limited, level, wavelength_mm, chi, corrugated, life_left: life } = standing;
  const measure = log.measures[limited];
  const share = (value) => `${whole(100 * value)}%`;
  const lack = (...codes) => codes.some((code) => standing.unavailable?.includes(code));
  return [
    measure && fact(measure.name, reading(level, measure), `the limit is ${withUnit(segment.limits[limited], measure)}`),
    fact("Reaches the limit", ...limitFact(standing, lack)),
    wavelength_mm > 0 && fact("Main wavelength", `${wavelength_mm} mm`, !corrugated && "healthy rail has one too"),
    limited !== "chi" && chi !== undefined && fact(log.measures.chi.name, chi.toFixed(1), corrugated ? "corrugated" : "healthy rail is under 4"),
    life
      ? fact("Life left", share(life[1]), life[0] !== null && life[2] > 0 && `80% interval: ${share(life[0])} to ${share(life[2])}`)
      : fact("Life left", "–", lack("no_life_model") ? "needs a trained network" : "the network does not apply here"),
  ];
}

function limitFact({ failed_s, ground_s, is_over, dates_s }, lack) {
  if (failed_s) return ["Failed", `marked on ${when(failed_s)}`];
  if (ground_s) return ["–", "needs new passes"];
  if (is_over) return [element("span", { class: "over" }, "Over it now")];
  if (dates_s) return [when(dates_s[1]), `80% interval: ${range(dates_s[0], dates_s[2])}`];
  return ["–", lack("no_limit") ? "no limit is set" : lack("no_growth") ? "too few passes, or too little growth" : "the limit could not be measured"];
}

function showPicker(view, segment) {
  const { line, rail, at } = byId("picker").elements;
  const rails = new Set(view.spans.filter((span) => span.segment.line === segment.line).map((span) => span.segment.rail));
  offer(line, view.lines.map((each) => [each, log.lines[each]]), segment.line);
  offer(rail, [...rails].sort().map((each) => [each, capital(each)]), segment.rail);
  line.parentElement.hidden = view.lines.length < 2;
  at.step = (segment.stop - segment.start) / 1000; // so that the arrow keys walk along the rail
  at.value = km(segment.start);
  show("back", view.stretches.length > 0);
}

// The nearest one to what the picker says.
function pickedSegment(view) {
  const { line, rail, at } = byId("picker").elements;
  const metres = (at.valueAsNumber || 0) * 1000 + 0.5;
  const cost = (each) => (each.rail !== rail.value) * 1e9 + Math.max(0, each.start - metres, metres - each.stop);
  const own = view.spans.map((span) => span.segment).filter((each) => each.line === +line.value);
  return own.reduce((best, each) => (cost(each) < cost(best) ? each : best));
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
  draw(target, "Third-octave roughness against ISO 3095", traces, { height: fitted(320), xaxis, yaxis: axis("Level, dB re 1 µm") });
  fill("spectrum-note", "By third octaves. ISO 3095 describes a smooth test track, and is no grinding limit.");
}

// Marks, and lives that began with none. A life that the next pass took back is left out.
function workOn(view, { segment, first, end }) {
  const work = segment.marks.filter((mark) => view.since <= mark.time_s && mark.time_s < view.until).map((mark) => ({ ...mark, name: WORK[mark.kind] }));
  const sound = [];
  for (let entry = first; entry < end; entry++) if (stateOf(entry).is_sound) sound.push(entry);
  sound.forEach((entry, at) => {
    const [before, after] = [sound[at - 1], sound[at + 1]];
    if (!(log.life[entry] > log.life[before]) || log.life[after] < log.life[entry]) return;
    const isMarked = segment.marks.some((mark) => mark.kind !== "failed" && log.time[before] <= mark.time_s && mark.time_s < log.time[entry] + log.tick_s);
    if (!isMarked) work.push({ time_s: log.time[entry], name: "Probably ground", note: "The level dropped by this date, but no work is recorded." });
  });
  return work.sort((one, other) => one.time_s - other.time_s);
}

function showWork(view, span, measure) {
  const work = workOn(view, span);
  if (!work.length) return fill("work", quiet(`No grinding, renewal or failure is recorded${view.hasDates ? " between these dates" : ""}.`));
  const renewals = work.filter((each) => each.kind !== "failed");
  const edge = (each, otherwise) => (each ? Math.min(span.end, Math.max(span.first, entryFrom(span.segment, each.time_s))) : otherwise);
  for (const [at, each] of measure ? renewals.entries() : []) {
    each.before = lastMeasured(measure, edge(renewals[at - 1], span.first), edge(each));
    for (let entry = edge(renewals[at + 1], span.end) - 1; entry >= edge(each); entry--) if (!Number.isNaN(measure.at(entry))) each.after = entry;
  }
  const cell = (entry) => (entry >= 0 ? [reading(measure.at(entry), measure), small(when(log.time[entry]))] : null);
  const change = ({ before, after }) => {
    if (!(before >= 0 && after >= 0) || !measure.is_ratio || (measure.is_of_the_car && stateOf(before).car !== stateOf(after).car)) return null;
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
