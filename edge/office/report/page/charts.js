// What the charts share.

import { byId, element } from "./elements.js";
import { DAY_S } from "./format.js";

const pageStyle = getComputedStyle(document.body);
const COLOUR_NAMES = ["ink", "quiet", "rule", "wash", "blue", "pale", "over", "due", "grey"];
export const COLOUR = Object.fromEntries(COLOUR_NAMES.map((name) => [name, pageStyle.getPropertyValue(`--${name}`).trim()]));
// How each kind of listing is told apart, in the list and in the charts.
export const KINDS = {
  over: { sign: "▲", name: "Needs work now", marker: { symbol: "triangle-up", size: 11, color: COLOUR.over } },
  due: { sign: "◆", name: "Nearing a limit", marker: { symbol: "diamond", size: 8, color: COLOUR.due } },
  seen: { sign: "●", name: "Corrugated", marker: { symbol: "circle", size: 8, color: COLOUR.blue } },
  blind: { sign: "■", name: "Unchecked", marker: { symbol: "square", size: 7, color: COLOUR.quiet } },
};
export const LEGEND = { bgcolor: "rgba(0, 0, 0, 0)", orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false };
export const LIMIT_LINE = { color: COLOUR.ink, width: 1.2, dash: "dash" };
export const MOST_NUMBERS = 15;

// Plotly reads tags in any text, and placeholders in templates. Users' text goes through this, and into no template.
export const escaped = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
export const isPaper = () => document.body.classList.contains("paper");
export const chartHeight = (onScreen) => onScreen * (isPaper() ? 0.85 : 1);
export const axisTitle = (name, { unit }) => (unit ? `${name}, ${unit}` : name);

// A point is [x, y], and a GAP among them breaks the line. The pointer ignores these traces.
export const GAP = [null, null];
const traceOf = (points, style) => ({ x: points.map(([x]) => x), y: points.map(([, y]) => y), hoverinfo: "skip", ...style });
export const lineTrace = (name, points, line) => traceOf(points, { name, mode: "lines", line });
export const areaTrace = (name, points, style) => traceOf(points, { name, mode: "none", fill: "toself", ...style });
export const labelTrace = (points, text, style) => traceOf(points, { text, mode: "markers+text", cliponaxis: false, ...style });
export const signTrace = (points, text, marker) => labelTrace(points, text, { marker, textposition: "top center", textfont: { color: COLOUR.ink } });

// The first few, leaving out any that would lie on an earlier one.
export function spacedOut(items, isNear, most) {
  const kept = [];
  for (const item of items) if (kept.length < most && !kept.some((other) => isNear(item, other))) kept.push(item);
  return kept;
}

export function axis(text, more = {}) {
  const title = { text, standoff: 8 };
  return { title, gridcolor: COLOUR.wash, linecolor: COLOUR.grey, zeroline: false, fixedrange: true, ...more };
}

// By the milliseconds between ticks: under a day, under a month, and more.
const DATE_FORMATS = [
  { dtickrange: [null, DAY_S * 999], value: "%H:%M\n%-d %b %Y" },
  { dtickrange: [DAY_S * 999, DAY_S * 27_000], value: "%-d %b\n%Y" },
  { dtickrange: [DAY_S * 27_000, null], value: "%b %Y" },
];
export const dateAxis = (range) => axis("", { type: "date", nticks: 7, tickformatstops: DATE_FORMATS, range });

// `description` is what a screen reader says in the chart's place. The legend gives each name of a trace once.
export function draw(target, description, traces, layout, onClick) {
  const drawn = traces.filter((trace) => trace && trace.x.length > 0);
  for (const trace of drawn) trace.showlegend ??= Boolean(trace.name) && trace === drawn.find(({ name }) => name === trace.name);
  const font = { family: pageStyle.fontFamily, size: isPaper() ? 10 : 12, color: COLOUR.quiet };
  const usualLayout = {
    font,
    width: target.clientWidth,
    margin: { l: 56, r: 12, t: 30, b: 42 },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", bordercolor: COLOUR.grey, font: { ...font, color: COLOUR.ink }, align: "left" },
    showlegend: true,
    legend: { ...LEGEND },
  };
  // It is slow to start, so it waits until the list has been shown.
  if (!globalThis.Plotly) document.body.append(element("script", {}, byId("plotly").textContent));
  erase(target);
  target.setAttribute("role", "img");
  target.setAttribute("aria-label", description);
  const config = { displayModeBar: false, showTips: false, doubleClick: false };
  globalThis.Plotly.newPlot(target, drawn, { ...usualLayout, ...layout }, config);
  if (onClick) target.on("plotly_click", ({ points }) => onClick(points[0]));
}

export function erase(target) {
  globalThis.Plotly?.purge(target);
  target.removeAttribute("role");
  target.removeAttribute("aria-label");
}
