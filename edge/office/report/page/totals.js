// The totals at the foot of the page: the length over each limit, what was not measured, and the car's health.

import { axis, chartHeight, COLOUR, dateAxis, draw, LIMIT_LINE } from "./charts.js";
import { byId, element, fact, fill, fillSentences, nonEmpty, show, table, withCode } from "./elements.js";
import { amountOf, capital, counted, distance, figure, iso, moment, percent, place, whole, withUnit } from "./format.js";
import { chartedMeasure, isUsable, lastEntryWhere, latestReadings, lengthOf, log, passesWhere } from "./log.js";

const MOST_HOLES = 5;
const MOST_EVENTS = 8;

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return [...groups.values()];
}

const spansByRail = (view) => grouped(view.spans, ({ segment }) => `${segment.line} ${segment.rail}`);
const totalLength = (items) => lengthOf(items.map((each) => each.segment));

export function showShares(view) {
  const rows = spansByRail(view).flatMap((spans) => sharesOfRail(view, spans));
  if (!show("shares", !log.is_fixed && rows.length > 0)) return;
  const order = Object.values(log.measures);
  rows.sort((one, other) => one.line - other.line || order.indexOf(one.measure) - order.indexOf(other.measure) || one.rail.localeCompare(other.rail));
  const meter = (share) => element("span", { class: "meter" }, element("span", { style: `width: ${100 * share}%` }));
  const columns = [
    log.lines.length > 1 && ["Line", (row) => log.lines[row.line], "name"],
    ["Limit", (row) => `${row.measure.name}: ${withUnit(row.limit, row.measure)}`],
    ["Rail", (row) => capital(row.rail)],
    ["Crossed", (row) => distance(row.crossed), "number"],
    ["Measured", (row) => distance(row.measured), "number"],
    ["Over the limit", (row) => (row.measured ? distance(row.over) : null), "number"],
    ["Share of measured", (row) => (row.measured ? [percent(row.over / row.measured), meter(row.over / row.measured)] : null), "number"],
  ];
  fill("shares-table", table(columns, rows));
}

// One row for each limit that applies somewhere on the rail.
function sharesOfRail(view, spans) {
  const { line, rail } = spans[0].segment;
  const limits = spans.flatMap((span) => Object.entries(span.segment.limits));
  return grouped(limits, ([key, limit]) => `${key} ${limit}`).map(([[key, limit]]) => {
    const measure = chartedMeasure(key);
    const readings = measure ? latestReadings(view, spans, measure).filter((each) => each.limit === limit && !each.isStale) : [];
    const over = readings.filter((each) => each.isOver);
    return { line, rail, limit, measure: log.measures[key], crossed: totalLength(spans), measured: totalLength(readings), over: totalLength(over) };
  });
}

export function showUnmeasured(view) {
  if (!show("unmeasured", view.passes > 0)) return;
  const unusable = passesWhere(view, (state) => !state.is_valid);
  const holes = log.is_fixed ? [] : spansByRail(view).flatMap(holesOfRail);
  const longest = holes.toSorted((one, other) => lengthOf([other]) - lengthOf([one])).slice(0, MOST_HOLES).map(place);
  fillSentences(
    "coverage",
    unusable ? `${whole(unusable)} of ${counted(view.passes, "pass", "passes")} (${percent(unusable / view.passes)}) could not be used.` : "Every pass could be used.",
    holes.length > 0 && `${amountOf(holes)} has no usable pass${holes.length > MOST_HOLES ? ". The longest parts" : ""}: ${longest.join("; ")}.`,
  );
  const passesWith = (code) => passesWhere(view, (state) => state.reasons.includes(code));
  const lacksOf = (segment) => view.standingOf(segment)?.unavailable ?? "";
  const groups = grouped(view.segments, lacksOf);
  const railWith = (code) => {
    const segments = groups.filter(([first]) => lacksOf(first).split(";").includes(code)).flat();
    return log.is_fixed ? segments.length : lengthOf(segments);
  };
  const heading = `What the latest readings lack${view.isListCurrent ? "" : ", whatever the dates"}`;
  const ofRail = log.is_fixed ? reasonsTable(heading, "Sites", railWith, whole) : reasonsTable(heading, "Rail", railWith, distance);
  fill("reasons", reasonsTable("Why passes lack figures", "Passes", passesWith, whole), ofRail);
}

function reasonsTable(heading, unit, amountWith, format) {
  const rows = Object.entries(log.reasons)
    .filter(([code]) => !(log.is_fixed && code === "no_response")) // it cannot have one
    .map(([code, [cause, remedy]]) => ({ cause, remedy, amount: amountWith(code) }))
    .filter((row) => row.amount > 0)
    .sort((one, other) => other.amount - one.amount);
  const columns = [[heading, (row) => row.cause, "cause"], [unit, (row) => format(row.amount), "number extent"], ["What to do", (row) => withCode(row.remedy)]];
  return rows.length > 0 && table(columns, rows);
}

// Between the rail's first and last segment: what has no usable pass.
function holesOfRail(spans) {
  spans.sort((one, other) => one.segment.start - other.segment.start);
  const { line, rail } = spans[0].segment;
  const gaps = [];
  let reached = spans[0].segment.start;
  for (const { segment } of spans.filter((span) => lastEntryWhere(span, isUsable) !== null)) {
    gaps.push({ line, rail, start: reached, stop: segment.start });
    reached = Math.max(reached, segment.stop);
  }
  gaps.push({ line, rail, start: reached, stop: spans.at(-1).segment.stop });
  return gaps.filter((gap) => gap.stop - gap.start > 0.01);
}

export function showCar(view) {
  const runs = log.runs.filter((run) => run.to_s >= view.since && run.from_s < view.until);
  if (!show("car", runs.length > 0)) return;
  const [live, timed] = [runs.filter((run) => run.is_live), runs.filter((run) => run.latency_ms)];
  const total = (own, name) => own.reduce((sum, run) => sum + run[name], 0);
  const [received, lost] = [total(runs, "samples_received"), total(runs, "samples_lost")];
  const deadlines = [...new Set(timed.map((run) => run.deadline_ms))];
  const kinds = nonEmpty([live.length > 0 && counted(live.length, "live run"), runs.length > live.length && counted(runs.length - live.length, "analysis of recordings", "analyses of recordings")]);
  fill("car-note", `From ${kinds.join(" and ")}. A run counts whole, even where it reaches beyond the filters. A feed with no sample counter may have lost more than is shown.`);
  fill(
    "car-facts",
    fact("Samples lost", whole(lost), lost ? `${percent(lost / (lost + received))} of ${whole(lost + received)}` : `${whole(received)} received`),
    fact("Unreadable input", whole(total(runs, "frames_rejected")), "lines or frames"),
    fact("Passes dropped", whole(total(runs, "passes_dropped")), "for want of time or disk"),
    timed.length
      ? [
          fact("Late results", whole(total(live, "deadline_misses")), `of ${counted(total(live, "passes"), "live pass", "live passes")}`),
          fact("Slowest result", `${figure(Math.max(...timed.map((run) => run.latency_ms[2])))} ms`, `the deadline is ${deadlines.join(" or ")} ms`),
        ]
      : fact("Late results", "–", "only live passes have a deadline"),
  );
  if (show("latency", timed.length > 1)) drawLatency(timed);
  else if (timed.length) byId("car-facts").append(fact("Usual result", `${figure(timed[0].latency_ms[0])} ms`, `99% within ${figure(timed[0].latency_ms[1])} ms`));
  const events = live.toReversed().flatMap((run) => run.events).filter(([time]) => view.since <= time && time < view.until).slice(0, MOST_EVENTS);
  const columns = [["When", ([time]) => moment(time), "tight"], ["The car’s latest messages", ([, message, times]) => [message, times > 1 && ` (${whole(times)} times)`], "note"]];
  fill("events", events.length > 0 && table(columns, events));
}

function drawLatency(runs) {
  const x = runs.map((run) => iso(run.from_s));
  const hovertemplate = "<b>%{y:.1f} ms</b><br>%{x|%-d %b %Y}<extra></extra>";
  const styles = [["Median", COLOUR.blue, "circle"], ["99% within", COLOUR.pale, "square"], ["Slowest", COLOUR.ink, "triangle-up-open"]];
  const traces = styles.map(([name, color, symbol], at) => ({ name, x, y: runs.map((run) => run.latency_ms[at]), mode: "markers", marker: { color, symbol }, hovertemplate }));
  const deadline = { name: "Deadline", x, y: runs.map((run) => run.deadline_ms), mode: "lines", line: { ...LIMIT_LINE, shape: "hv" }, hovertemplate };
  const layout = { height: chartHeight(230), xaxis: dateAxis(), yaxis: axis("ms", { type: "log", dtick: 1 }) };
  draw(byId("latency-chart"), "Latency of each live run against its deadline", [...traces, deadline], layout);
}
