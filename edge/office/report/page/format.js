// Numbers, dates and places as text.

import { lengthOf, log } from "./log.js";

export const DAY_S = 86400;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const NUMBERS = new Intl.NumberFormat("en");

export const whole = (value) => NUMBERS.format(Math.round(value));
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const figure = (value) => (value >= 9.95 ? whole(value) : value.toFixed(value >= 0.1 || value === 0 ? 1 : 2));
export const withUnit = (text, { unit }) => (unit === "" || unit === "%" ? `${text}${unit}` : `${text}\u00a0${unit}`);
export const distance = (metres) => (metres < 1000 ? `${whole(metres)}\u00a0m` : `${NUMBERS.format(metres / 1000)}\u00a0km`);
export const km = (metres) => (metres / 1000).toFixed(3);
export const chainage = (from, to) => `${km(from)}${from < 0 ? " to " : "–"}${km(to)}`;
export const amountOf = (segments) => (log.is_fixed ? counted(segments.length, "site") : `${distance(lengthOf(segments))} of rail`);

export function reading(value, measure) {
  if (measure.key === "chi") return value.toFixed(1);
  return withUnit(measure.unit === "%" ? whole(value) : figure(value), measure);
}

// Rounding never turns a few into none, or nearly all into all.
export function percent(share) {
  if (share > 0 && share < 0.001) return "under 0.1%";
  if (share < 1 && share > 0.999) return "over 99.9%";
  return `${Number((100 * share).toFixed(1))}%`;
}

const dateOf = (time) => new Date(time * 1000);
export const iso = (time) => dateOf(time).toISOString();
const year = (time) => dateOf(time).getUTCFullYear();
const dayAndMonth = (time) => `${dateOf(time).getUTCDate()}\u00a0${MONTHS[dateOf(time).getUTCMonth()]}`;
export const day = (time) => `${dayAndMonth(time)}\u00a0${year(time)}`;
const clockTime = (time) => iso(time).slice(11, 16);
export const moment = (time) => `${day(time)}, ${clockTime(time)}`;
// A test rig's whole life may be hours.
export const when = (time) => (log.is_fixed ? moment(time) : day(time));
export const between = (from, to) => (when(from) === when(to) ? when(from) : `${when(from)} to ${when(to)}`);

// Like `between`, but a day or a year that both ends share is given once.
export function shortBetween(from, to) {
  if (when(from) === when(to)) return when(from);
  if (log.is_fixed) return `${moment(from)} to ${day(from) === day(to) ? clockTime(to) : moment(to)}`;
  const isOneYear = year(from) === year(to);
  return `${isOneYear ? dayAndMonth(from) : day(from)} to ${day(to)}`;
}

export function duration(seconds) {
  const units = Object.entries({ day: DAY_S, hour: 3600, minute: 60 });
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? ["second", 1];
  return counted(Math.round(seconds / size), unit);
}

// Of a segment or a stretch.
export function place({ line, rail, start, stop }) {
  if (log.is_fixed) return `the ${rail} side of site “${log.lines[line]}”`;
  return `${log.lines.length > 1 ? `line ${log.lines[line]}, ` : ""}${rail} rail, km\u00a0${chainage(start, stop)}`;
}
