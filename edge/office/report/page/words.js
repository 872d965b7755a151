// Numbers, dates and places in words, and the elements that hold them. A string only ever becomes a text node.

const DAY_S = 86400;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const byId = (id) => document.getElementById(id);

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value) made.setAttribute(name, value);
  made.append(...present(children));
  return made;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
const small = (text) => text && element("small", {}, text);
const quiet = (text) => element("p", { class: "quiet" }, text);
const fact = (name, value, note) => element("div", {}, element("dt", {}, name), element("dd", {}, value, small(note)));
// For our own sentences, which set commands in backticks.
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));
const sentences = (...parts) => present(parts).join(" ");

function show(id, isShown) {
  byId(id).hidden = !isShown;
  return isShown;
}

function notice(id, ...children) {
  if (show(id, present(children).length > 0)) fill(id, children);
}

// A column is [heading, a row's cell, class].
function table(columns, rows) {
  columns = columns.filter(Boolean);
  const heads = columns.map(([heading, , kind]) => element("th", { scope: "col", class: kind }, heading));
  const cells = (row) => columns.map(([, cell, kind]) => element("td", { class: kind }, cell(row) ?? "–"));
  const body = element("tbody", {}, rows.map((row) => element("tr", {}, cells(row))));
  return element("table", {}, element("thead", {}, element("tr", {}, heads)), body);
}

function offer(select, options, chosen) {
  select.replaceChildren(...options.map(([value, name]) => new Option(name, value, false, value === chosen)));
}

const NUMBERS = new Intl.NumberFormat("en");
const whole = (value) => NUMBERS.format(Math.round(value));
const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const figure = (value) => (value >= 9.95 ? whole(value) : value.toFixed(value >= 0.1 || value === 0 ? 1 : 2));
const withUnit = (text, measure) => (measure.unit ? `${text}${measure.unit === "%" ? "" : "\u00a0"}${measure.unit}` : `${text}`);
const reading = (value, measure) => withUnit(measure.key === "chi" ? value.toFixed(1) : measure.unit === "%" ? whole(value) : figure(value), measure);
const distance = (metres) => (metres < 1000 ? `${whole(metres)}\u00a0m` : `${NUMBERS.format(metres / 1000)}\u00a0km`);
const km = (metres) => (metres / 1000).toFixed(3);
const chainage = (from, to) => `${km(from)}${from < 0 ? " to " : "–"}${km(to)}`;

// Rounding never turns a few into none, or nearly all into all.
function percent(share) {
  if (share > 0 && share < 0.001) return "under 0.1%";
  if (share < 1 && share > 0.999) return "over 99.9%";
  return `${+(100 * share).toFixed(1)}%`;
}

function day(time) {
  const date = new Date(time * 1000);
  return `${date.getUTCDate()}\u00a0${MONTHS[date.getUTCMonth()]}\u00a0${date.getUTCFullYear()}`;
}

const iso = (time) => new Date(time * 1000).toISOString();
const moment = (time) => `${day(time)}, ${iso(time).slice(11, 16)}`;
// A test rig's whole life may be hours.
const when = (time) => (log.is_fixed ? moment(time) : day(time));
const between = (from, to) => (when(from) === when(to) ? when(from) : `${when(from)} to ${when(to)}`);

function duration(seconds) {
  const [unit, size] = [["day", DAY_S], ["hour", 3600], ["minute", 60]].find(([, size]) => seconds >= size) ?? ["second", 1];
  return counted(Math.round(seconds / size), unit);
}

function place(line, rail, from, to) {
  if (log.is_fixed) return `the ${rail} side of site “${log.lines[line]}”`;
  return `${log.lines.length > 1 ? `line ${log.lines[line]}, ` : ""}${rail} rail, km\u00a0${chainage(from, to)}`;
}
