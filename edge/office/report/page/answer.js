// The top of the page: the answer in a sentence, and what it rests on.

const standingsIn = (view) =>
  view.spans.flatMap(({ segment }) => (view.edition.standings[segment.id] ? { segment, ...view.edition.standings[segment.id] } : []));
const lengthOf = (items) => items.reduce((sum, { segment }) => sum + segment.stop - segment.start, 0);
const amountOf = (items) => (log.is_fixed ? counted(items.length, "site") : `${distance(lengthOf(items))} of rail`);
const isEmpty = () => !log.segments.length && Object.values(log.selection).every((value) => value === null);
const horizon = () => (log.within_days === 365 ? "a year" : counted(log.within_days, "day"));

function showAnswer(view, measure) {
  const [headline, ...lead] = answerOf(view, measure);
  const step = log.next_step;
  const isUrged = step && step.command !== "railedge train" && (step.command !== "railedge run" || isEmpty());
  fill("headline", headline);
  fill("lead", sentences(lead));
  notice("next", isUrged && [element("b", {}, "Next step. "), withCode(`${step.action}, with \`${step.command}\`. That gives ${step.gives}.`)]);
  fill("scope", scopeOf(view));
  const cars = [...new Set(log.states.filter((state) => state.is_simulated).map((state) => state.car))];
  const share = log.states.every((state) => state.is_simulated) ? "All of it comes" : `Some of it, under the car name ${cars.join(", ")}, comes`;
  notice("simulated", cars.length > 0 && [element("b", {}, "Simulated data. "), `${share} from a simulator, and describes no real track.`]);
  const learned = log.foreign_domains.map((domain) => (domain === "simulated" ? "simulated track" : domain)).join(" and ");
  notice("foreign", learned && [element("b", {}, `The networks learned from ${learned}. `), "Their life left and forecasts say nothing of real rail."]);
  const stale = "The config has other limits than this report shows. `railedge recompute` applies them to the log.";
  notice("other-limits", log.has_other_limits && withCode(stale));
}

function answerOf(view, measure) {
  if (isEmpty()) return ["Nothing has been measured yet", "The log holds no passes."];
  if (!view.passes) return ["No passes match the filters", "Widen the chainage or the dates."];
  const standings = standingsIn(view);
  if (!standings.length) return ["No pass could be measured", "The reasons and their remedies are below."];
  const asOf = view.isListCurrent ? "" : "By the latest passes, whatever the dates: ";
  const [headline, ...lead] = view.stretches.length ? listedAnswer(view.stretches) : unlistedAnswer(view, standings, measure);
  const unjudged = standings.filter((each) => !each.ground_s && !each.limited);
  const ground = standings.filter((each) => each.ground_s);
  const unsound = view.spans.filter((span) => !view.edition.standings[span.segment.id]);
  return [
    asOf ? asOf + headline[0].toLowerCase() + headline.slice(1) : headline,
    ...lead,
    standings.some((each) => each.limited) && unjudged.length > 0 && `No limit could be checked on ${amountOf(unjudged)}.`,
    ground.length > 0 && `New passes are awaited on ${amountOf(ground)}, after grinding or renewal.`,
    unsound.length > 0 && `No pass could be used on ${amountOf(unsound)}.`,
  ];
}

function listedAnswer(stretches) {
  const [over, due, seen, blind] = Object.keys(KINDS).map((kind) => stretches.filter((stretch) => stretch.kind === kind));
  const [one, many] = log.is_fixed ? ["site", "sites"] : ["stretch", "stretches"];
  const says = (own, singular, plural) => counted(own.length, `${one} ${singular}`, `${many} ${plural}`);
  const [first] = stretches;
  const where = place(first.line, first.rail, first.start_m, first.end_m);
  const more = (own, singular, plural) => own.length > 0 && (own.length > 1 ? `Another ${whole(own.length)} ${plural}.` : `Another ${singular}.`);
  const dueText = `expected to reach a limit within ${horizon()}`;
  const blindToo = more(blind, "clips the sensor, and should be inspected", "clip the sensor, and should be inspected");
  const seenToo = sentences(more(seen, `is corrugated, with no date within ${horizon()}`, `are corrugated, with no date within ${horizon()}`), blindToo);
  if (over.length) {
    const work = log.is_fixed || over.some((stretch) => stretch.urgency === "failed") ? "work" : "grinding";
    return [says(over, `needs ${work} now`, `need ${work} now`), `The worst: ${where}.`, more(due, `is ${dueText}`, `are ${dueText}`), seenToo];
  }
  if (due.length) return [says(due, `is ${dueText}`, `are ${dueText}`), "Nothing measured is over a limit now.", `The first: ${where}, around ${when(first.dates_s[1])}.`, seenToo];
  if (seen.length) return [says(seen, "is corrugated", "are corrugated"), `The worst: ${where}.`, blindToo];
  return [says(blind, "should be inspected", "should be inspected"), `The sensor clips there, as it may on bad corrugation. The first: ${where}.`];
}

function unlistedAnswer(view, standings, measure) {
  const current = standings.filter((each) => !each.ground_s);
  const worst = measure && worstOf(view, measure);
  const { line, rail, start, stop } = worst?.segment ?? {};
  const highest = worst && !worst.isStale && `${measure.name} is worst on ${log.is_fixed || log.lines.length > 1 ? "" : "the "}${place(line, rail, start, stop)}, at ${reading(worst.value, measure)}.`;
  if (!current.length) return ["Nothing has been measured since the work"];
  if (current.some((each) => each.limited)) {
    const dates = current.some((each) => each.dates_s)
      ? `No limit is expected to be reached within ${horizon()}.`
      : "There is no date yet: the passes are too few, or show no growth.";
    return ["Nothing that was measured is over a limit", dates, highest];
  }
  if (current.some((each) => "chi" in each)) {
    const unrated = current.filter((each) => !("chi" in each));
    const headline = log.is_fixed ? "There is a health indicator, but no limit to judge it by" : "No corrugation was found";
    return [headline, highest, unrated.length > 0 && `There is no health indicator to judge by on ${amountOf(unrated)}.`];
  }
  return ["Measured, but not yet judged", "A list of what to grind takes a baseline or a limit.", highest];
}

function scopeOf(view) {
  const { line, rail, from_m, to_m, since_s, until_s } = log.selection;
  const only = present([
    line !== null && `line ${line}`,
    rail && `the ${rail} rail`,
    from_m !== null && `from km ${km(from_m)}`,
    to_m !== null && `up to km ${km(to_m)}`,
    since_s !== null && `from ${day(since_s)}`,
    until_s !== null && `up to ${day(until_s)}`,
  ]);
  const names = view.lines.map((each) => log.lines[each]);
  const held = view.spans.length && [
    names.length > 3 ? counted(names.length, "line") : `${log.is_fixed ? "Site" : names.length > 1 ? "Lines" : "Line"} ${names.join(", ")}`,
    !log.is_fixed && amountOf(view.spans),
    counted(view.passes, "pass", "passes"),
    between(view.firstTime, view.lastTime),
  ];
  return present([held || null, only.length > 0 && `Selected: ${only.join(", ")}`]).join(" · ");
}

// On paper the filters themselves are hidden.
function showFiltered({ line, from, to, since, until }) {
  const parts = present([
    line !== null && `line ${log.lines[line]}`,
    Number.isFinite(from) && `from km ${km(from)}`,
    Number.isFinite(to) && `up to km ${km(to)}`,
    Number.isFinite(since) && `from ${day(since)}`,
    Number.isFinite(until) && `up to ${day(until - 1)}`,
  ]);
  show("whole-line", parts.length > 0);
  const steps = log.step_s > DAY_S && (Number.isFinite(since) || Number.isFinite(until));
  notice("filtered", parts.length > 0 && sentences(`Filtered: ${parts.join(", ")}.`, steps && `Dates are met only to within ${duration(log.step_s)}.`));
}
