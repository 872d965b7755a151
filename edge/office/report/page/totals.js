// The length over each limit, and what was not measured.

const MOST_HOLES = 5;

function showShares(view) {
  const rows = new Map();
  const keyOf = ({ line, rail }) => `${line} ${rail}`;
  const crossed = new Map();
  for (const span of view.spans) {
    const { segment } = span;
    const length = segment.stop - segment.start;
    crossed.set(keyOf(segment), (crossed.get(keyOf(segment)) ?? 0) + length);
    for (const [key, limit] of Object.entries(segment.limits)) {
      const [name, measure] = [`${keyOf(segment)} ${key} ${limit}`, log.measures[key]];
      if (!rows.has(name)) rows.set(name, { segment, measure, limit, measured: 0, over: 0 });
      const latest = measure.at && latestOf(view, span, measure);
      if (latest && !latest.isStale) rows.get(name).measured += length;
      if (latest?.isOver) rows.get(name).over += length;
    }
  }
  if (!show("shares", !log.is_fixed && rows.size > 0)) return;
  const order = Object.keys(log.measures);
  const sorted = [...rows.values()].sort(
    (one, other) => one.segment.line - other.segment.line || order.indexOf(one.measure.key) - order.indexOf(other.measure.key) || one.segment.rail.localeCompare(other.segment.rail),
  );
  const meter = (share) => element("span", { class: "meter" }, element("span", { style: `width: ${100 * share}%` }));
  const columns = [
    log.lines.length > 1 && ["Line", (row) => log.lines[row.segment.line], "name"],
    ["Limit", (row) => `${row.measure.name}: ${withUnit(row.limit, row.measure)}`],
    ["Rail", (row) => capital(row.segment.rail)],
    ["Crossed", (row) => distance(crossed.get(keyOf(row.segment))), "number"],
    ["Measured", (row) => distance(row.measured), "number"],
    ["Over the limit", (row) => (row.measured ? distance(row.over) : null), "number"],
    ["Share of measured", (row) => (row.measured ? [percent(row.over / row.measured), meter(row.over / row.measured)] : null), "number"],
  ];
  fill("shares-table", table(columns, sorted));
}

function showUnmeasured(view) {
  if (!show("unmeasured", view.passes > 0)) return;
  const unsound = passesWhere(view, (state) => !state.is_sound);
  const holes = log.is_fixed ? [] : holesOf(view);
  const named = holes.slice(0, MOST_HOLES).map((hole) => place(hole.line, hole.rail, hole.start, hole.stop));
  fill(
    "coverage",
    sentences(
      unsound ? `${whole(unsound)} of ${counted(view.passes, "pass", "passes")} (${percent(unsound / view.passes)}) could not be used.` : "Every pass could be used.",
      holes.length > 0 && `${amountOf(holes.map((segment) => ({ segment })))} has no usable pass${holes.length > MOST_HOLES ? ". The longest parts" : ""}: ${named.join("; ")}.`,
    ),
  );
  const standings = standingsIn(view);
  const codes = Object.keys(log.reasons).filter((code) => !(log.is_fixed && code === "no_response")); // it cannot have one
  const ofPasses = codes.map((code) => [code, passesWhere(view, (state) => state.reasons.includes(code))]);
  const lacks = [...new Set(standings.map((each) => each.unavailable ?? ""))];
  const ofRail = codes.map((code) => {
    const holding = new Set(lacks.filter((lack) => lack.split(";").includes(code)));
    const own = standings.filter((each) => holding.has(each.unavailable));
    return [code, log.is_fixed ? own.length : lengthOf(own)];
  });
  const reasons = (counts, heading, unit, format) => {
    const rows = counts.filter(([, count]) => count).sort((one, other) => other[1] - one[1]);
    const columns = [[heading, ([code]) => log.reasons[code][0], "cause"], [unit, ([, count]) => format(count), "number extent"], ["What to do", ([code]) => withCode(log.reasons[code][1])]];
    return rows.length > 0 && table(columns, rows);
  };
  fill(
    "reasons",
    reasons(ofPasses, "Why passes lack figures", "Passes", whole),
    reasons(ofRail, `What the latest readings lack${view.isListCurrent ? "" : ", whatever the dates"}`, log.is_fixed ? "Sites" : "Rail", log.is_fixed ? whole : distance),
  );
}

// Between each rail's first and last segment: what was never crossed, or never soundly. The longest come first.
function holesOf(view) {
  const rails = new Map();
  for (const span of view.spans) {
    const key = `${span.segment.line} ${span.segment.rail}`;
    if (!rails.has(key)) rails.set(key, []);
    rails.get(key).push(span);
  }
  const holes = [];
  for (const spans of rails.values()) {
    spans.sort((one, other) => one.segment.start - other.segment.start);
    const { line, rail } = spans[0].segment;
    let reached = spans[0].segment.start;
    const holeTo = (stop) => stop - reached > 0.01 && holes.push({ line, rail, start: reached, stop });
    for (const { segment, first, end } of spans) {
      let entry = first;
      while (entry < end && !stateOf(entry).is_sound) entry++;
      if (entry === end) continue;
      holeTo(segment.start);
      reached = Math.max(reached, segment.stop);
    }
    holeTo(spans.at(-1).segment.stop);
  }
  return holes.sort((one, other) => other.stop - other.start - (one.stop - one.start));
}
