// The top of the page: the answer in a sentence, and what it rests on.

import { KINDS } from "./charts.js";
import { element, fill, fillSentences, nonEmpty, notice, sentences, show, withCode } from "./elements.js";
import { amountOf, between, counted, day, DAY_S, duration, km, place, reading, when, whole } from "./format.js";
import { isLogEmpty, log, usualMeasure, worstOf } from "./log.js";

const horizon = () => (log.within_days === 365 ? "a year" : counted(log.within_days, "day"));

export function showAnswer(view) {
  const [headline, ...lead] = answerOf(view);
  const step = log.next_step;
  const isUrged = step && step.command !== "railedge train" && (step.command !== "railedge run" || isLogEmpty());
  fill("headline", headline);
  fillSentences("lead", lead);
  notice("next", isUrged && [element("b", {}, "Next step. "), withCode(`${step.action}, with \`${step.command}\`. That gives ${step.gives}.`)]);
  fill("scope", scopeOf(view));
  const cars = [...new Set(log.states.filter((state) => state.is_simulated).map((state) => state.car))];
  const share = log.states.every((state) => state.is_simulated) ? "All of it comes" : `Some of it, under the car name ${cars.join(", ")}, comes`;
  notice("simulated", cars.length > 0 && [element("b", {}, "Simulated data. "), `${share} from a simulator, and describes no real track.`]);
  const learned = log.foreign_domains.map((domain) => (domain === "simulated" ? "simulated track" : domain)).join(" and ");
  notice("foreign", learned && [element("b", {}, `The networks learned from ${learned}. `), "Their life left and forecasts say nothing of real rail."]);
  const wheels = log.bad_wheels.map((wheel) => `Car ${wheel.car}, ${day(wheel.time_s)}: ${wheel.problem} `);
  notice("wheels", wheels.length > 0 && [element("b", {}, "A wheel needs attention. "), ...wheels, "Its vibration is taken out of the rail’s figures."]);
  const stale = "The config has other limits than this report shows. `railedge recompute` applies them to the log.";
  notice("other-limits", log.has_other_limits && withCode(stale));
}

function answerOf(view) {
  if (isLogEmpty()) return ["Nothing has been measured yet", "The log holds no passes."];
  if (!view.passes) return ["No passes match the filters", "Widen the chainage or the dates."];
  const { segments, standingOf } = view;
  const measured = segments.filter(standingOf);
  if (!measured.length) return ["No pass could be measured", "The reasons and their remedies are below."];
  const ground = measured.filter((segment) => standingOf(segment).ground_s);
  const current = measured.filter((segment) => !standingOf(segment).ground_s);
  const unjudged = current.filter((segment) => !standingOf(segment).limited);
  const unusable = segments.filter((segment) => !standingOf(segment));
  const hasLimits = measured.some((segment) => standingOf(segment).limited);
  const [headline, ...lead] = view.stretches.length ? listedAnswer(view.stretches) : unlistedAnswer(view, current);
  return [
    view.isListCurrent ? headline : `By the latest passes, whatever the dates: ${headline[0].toLowerCase()}${headline.slice(1)}`,
    ...lead,
    hasLimits && unjudged.length > 0 && `No limit could be checked on ${amountOf(unjudged)}.`,
    ground.length > 0 && `New passes are awaited on ${amountOf(ground)}, after grinding or renewal.`,
    unusable.length > 0 && `No pass could be used on ${amountOf(unusable)}.`,
  ];
}

function listedAnswer(stretches) {
  const [over, due, seen, blind] = Object.keys(KINDS).map((kind) => stretches.filter((stretch) => stretch.kind === kind).length);
  const [one, many] = log.is_fixed ? ["site", "sites"] : ["stretch", "stretches"];
  const headline = (count, singular, plural) => counted(count, `${one} ${singular}`, `${many} ${plural}`);
  const another = (count, singular, plural) => count > 0 && (count > 1 ? `Another ${whole(count)} ${plural}.` : `Another ${singular}.`);
  const where = place(stretches[0]);
  const dueText = `expected to reach a limit within ${horizon()}`;
  const seenText = `corrugated, with no date within ${horizon()}`;
  const blindToo = another(blind, "could not be checked", "could not be checked");
  const seenToo = another(seen, `is ${seenText}`, `are ${seenText}`);
  const dueToo = another(due, `is ${dueText}`, `are ${dueText}`);
  if (over) {
    const hasFailed = stretches.some((stretch) => stretch.kind === "over" && stretch.urgency === "failed");
    const work = log.is_fixed || hasFailed ? "work" : "grinding";
    return [headline(over, `needs ${work} now`, `need ${work} now`), `The worst: ${where}.`, dueToo, seenToo, blindToo];
  }
  if (due) {
    const first = `The first: ${where}, around ${when(stretches[0].dates_s[1])}.`;
    return [headline(due, `is ${dueText}`, `are ${dueText}`), "Nothing measured is over a limit now.", first, seenToo, blindToo];
  }
  if (seen) return [headline(seen, "is corrugated", "are corrugated"), `The worst: ${where}.`, blindToo];
  return [headline(blind, "could not be checked", "could not be checked"), "The list gives each cause.", `The first: ${where}.`];
}

function unlistedAnswer(view, segments) {
  if (!segments.length) return ["Nothing has been measured since the work"];
  const standings = segments.map(view.standingOf);
  const measure = usualMeasure(view);
  const worst = measure && worstOf(view, measure);
  const article = log.is_fixed || log.lines.length > 1 ? "" : "the ";
  const highest = worst && !worst.isStale && `${measure.name} is worst on ${article}${place(worst.segment)}, at ${reading(worst.value, measure)}.`;
  if (standings.some((standing) => standing.limited)) {
    const dates = standings.some((standing) => standing.dates_s)
      ? `No limit is expected to be reached within ${horizon()}.`
      : "There is no date yet: the passes are too few, or show no growth.";
    return ["Nothing that was measured is over a limit", dates, highest];
  }
  const unrated = segments.filter((segment) => !("chi" in view.standingOf(segment)));
  if (unrated.length < segments.length) {
    const headline = log.is_fixed ? "There is a health indicator, but no limit to judge it by" : "No corrugation was found";
    return [headline, highest, unrated.length > 0 && `There is no health indicator to judge by on ${amountOf(unrated)}.`];
  }
  return ["Measured, but not yet judged", "A list of what to grind takes a baseline or a limit.", highest];
}

function scopeOf(view) {
  const { line, rail, from_m, to_m, since_s, until_s } = log.selection;
  const selected = boundsText({ line, rail, from: from_m, to: to_m, since: since_s, until: until_s });
  const names = view.lines.map((each) => log.lines[each]);
  const lineWord = names.length > 1 ? "Lines" : "Line";
  const held = view.spans.length > 0 && [
    names.length > 3 ? counted(names.length, "line") : `${log.is_fixed ? "Site" : lineWord} ${names.join(", ")}`,
    !log.is_fixed && amountOf(view.segments),
    counted(view.passes, "pass", "passes"),
    between(view.firstTime, view.lastTime),
  ];
  return nonEmpty([held, selected && `Selected: ${selected}`]).join(" · ");
}

// On paper the filters themselves are hidden.
export function showFiltered({ line, from, to, since, until, hasDates }) {
  const bounds = boundsText({ line: log.lines[line] ?? null, rail: null, from, to, since, until: until - 1 });
  const caveat = hasDates && log.step_s > DAY_S && `Dates are met only to within ${duration(log.step_s)}.`;
  show("whole-line", bounds !== "");
  notice("filtered", bounds && sentences(`Filtered: ${bounds}.`, caveat));
}

function boundsText({ line, rail, from, to, since, until }) {
  return nonEmpty([
    line !== null && `line ${line}`,
    rail && `the ${rail} rail`,
    Number.isFinite(from) && `from km ${km(from)}`,
    Number.isFinite(to) && `up to km ${km(to)}`,
    Number.isFinite(since) && `from ${day(since)}`,
    Number.isFinite(until) && `up to ${day(until)}`,
  ]).join(", ");
}
