// The routes from above, with the listed stretches on them. North is up.

import { COLOUR, draw, escaped, GAP, isPaper, KINDS, labelTrace, LEGEND, lineTrace, MOST_NUMBERS, signTrace, spacedOut } from "./charts.js";
import { byId, fillSentences, show } from "./elements.js";
import { place } from "./format.js";
import { log } from "./log.js";
import { chooseStretch } from "./segment_detail.js";

const METRES_PER_DEGREE = 111_200;
const MARGIN = 56;

export function showPlan(view) {
  const lines = view.lines.filter((line) => log.routes[line] && routeBetween(log.routes[line], view.from, view.to).length);
  if (!show("plan", !log.is_fixed && lines.length > 0)) return;
  const [, [longitude], [latitude]] = log.routes[lines[0]];
  const toKm = ([east, north]) => [
    ((((east - longitude + 540) % 360) - 180) * Math.cos((latitude * Math.PI) / 180) * METRES_PER_DEGREE) / 1000,
    ((north - latitude) * METRES_PER_DEGREE) / 1000,
  ];
  const pathOf = (line, from, to) => routeBetween(log.routes[line], Math.max(from, view.from), Math.min(to, view.to)).map(toKm);
  const routes = lines.map((line) => pathOf(line, -Infinity, Infinity));
  const [east, north] = [0, 1].map((side) => extentOf(routes.flat().map((point) => point[side])));
  const width = byId("plan-chart").clientWidth - 2 * MARGIN;
  const pixelsPerKm = Math.min(width / east.size, (isPaper() ? 300 : 380) / north.size);
  const isWithin = (pixels) => ({ point: [x, y] }, other) => Math.hypot(x - other.point[0], y - other.point[1]) * pixelsPerKm < pixels;

  const listed = (view.isListCurrent ? view.stretches : [])
    .filter((stretch) => lines.includes(stretch.line))
    .map((stretch) => ({ ...stretch, path: pathOf(stretch.line, stretch.start, stretch.stop) }))
    .filter(({ path }) => path.length)
    .map((stretch) => ({ ...stretch, point: stretch.path[Math.floor(stretch.path.length / 2)] }));
  const posts = spacedOut(lines.flatMap((line) => postsOf(view, line, pathOf)), isWithin(60), 40);
  const postStyle = { textposition: "bottom center", marker: { color: COLOUR.quiet, size: 5 } };
  // Each at its own share of the way along, since parallel tracks lie on one another.
  const namePoints = routes.map((route, at) => route[Math.floor((route.length * (at + 0.5)) / lines.length)]);
  const names = lines.map((line) => `<br><br><b>${escaped(log.lines[line])}</b>`);
  const traces = [
    lineTrace("", routes.flatMap((route) => [...route, GAP]), { color: COLOUR.grey, width: 3 }),
    labelTrace(posts.map((post) => post.point), posts.map((post) => `<br>${post.text}`), postStyle),
    lines.length > 1 && labelTrace(namePoints, names, { mode: "text", textposition: "bottom center" }),
    ...listedTraces(listed, isWithin),
  ];
  const height = north.size * pixelsPerKm + 20;
  const around = ({ middle }, pixels) => [-1, 1].map((side) => middle + (side * pixels) / pixelsPerKm / 2);
  const layout = {
    height: 2 * MARGIN + height,
    margin: { l: MARGIN, r: MARGIN, t: MARGIN, b: MARGIN, autoexpand: false },
    legend: { ...LEGEND, yref: "container", yanchor: "top" },
    xaxis: { visible: false, fixedrange: true, range: around(east, width) },
    yaxis: { visible: false, fixedrange: true, range: around(north, height) },
  };
  draw(byId("plan-chart"), "Plan of the route", traces, layout, ({ customdata: rank }) => chooseStretch(view, view.edition.stretches[rank - 1]));
  fillSentences("plan-note", "North is up.", listed.length > 0 && "Numbers are those of the list. Where stretches lie together, the most urgent are named.");
}

// The most urgent are drawn last. A number also names one neighbour that had no room for its own.
function listedTraces(stretches, isWithin) {
  const signed = spacedOut(stretches, isWithin(4), 400);
  const numbered = spacedOut(stretches, isWithin(22), MOST_NUMBERS);
  const sharing = (own) => stretches.filter((other) => other === own || (!numbered.includes(other) && isWithin(22)(own, other)));
  const numberOf = (stretch) => (numbered.includes(stretch) ? sharing(stretch).slice(0, 2).map(({ rank }) => rank).join(", ") : "");
  return Object.entries(KINDS).reverse().flatMap(([kind, { name, marker }]) => {
    const marked = signed.filter((stretch) => stretch.kind === kind);
    const outlined = { ...marker, size: marker.size + 4, line: { color: "#fff", width: 1 } };
    const signs = {
      ...signTrace(marked.map((stretch) => stretch.point), marked.map(numberOf), outlined),
      name,
      legendrank: Object.keys(KINDS).indexOf(kind) + 1,
      hovertext: marked.map((stretch) => `<b>No. ${stretch.rank}</b><br>${escaped(place(stretch))}`),
      hoverinfo: "text",
      customdata: marked.map((stretch) => stretch.rank),
    };
    const extents = stretches.filter((stretch) => stretch.kind === kind).flatMap(({ path }) => [...path, GAP]);
    return marked.length ? [lineTrace("", extents, { color: marker.color, width: 4 }), signs] : [];
  });
}

function extentOf(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return { middle: (least + most) / 2, size: Math.max(1e-3, most - least) };
}

// Longitude and latitude from one chainage to another, with the middle. Empty off the route.
function routeBetween([chainages, ...degrees], from, to) {
  [from, to] = [Math.max(from, chainages[0]), Math.min(to, chainages.at(-1))];
  if (from > to) return [];
  const spacing = (chainages.at(-1) - chainages[0]) / (chainages.length - 1);
  const steps = 2 * Math.ceil((to - from) / spacing / 2);
  return Array.from({ length: steps + 1 }, (_, step) => {
    const position = (from + ((to - from) * step) / Math.max(1, steps) - chainages[0]) / spacing;
    const before = Math.min(Math.floor(position), chainages.length - 2);
    return degrees.map((values) => values[before] + (position - before) * (values[before + 1] - values[before]));
  });
}

// Round chainages.
function postsOf(view, line, pathOf) {
  const [chainages] = log.routes[line];
  const [from, to] = [Math.max(view.from, chainages[0]), Math.min(view.to, chainages.at(-1))];
  const decade = 10 ** Math.floor(Math.log10(Math.max(to - from, 80) / 8));
  const step = decade * [1, 2, 5, 10].find((times) => times * decade >= (to - from) / 8);
  const posts = [];
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) {
    posts.push({ point: pathOf(line, at, at)[0], text: `km ${at / 1000}` });
  }
  return posts;
}
