// The routes from above, with the listed stretches on them. North is up.

const METRES_PER_DEGREE = 111_200;
const PLAN_MARGIN = 56;

function showPlan(view) {
  const lines = view.lines.filter((line) => log.routes[line] && routeBetween(log.routes[line], view.from, view.to).length);
  if (!show("plan", !log.is_fixed && lines.length > 0)) return;
  const [, [longitude], [latitude]] = log.routes[lines[0]];
  const flat = ([east, north]) => [
    ((((east - longitude + 540) % 360) - 180) * Math.cos((latitude * Math.PI) / 180) * METRES_PER_DEGREE) / 1000,
    ((north - latitude) * METRES_PER_DEGREE) / 1000,
  ];
  const pathOf = (line, from, to) => routeBetween(log.routes[line], Math.max(from, view.from), Math.min(to, view.to)).map(flat);
  const along = (paths) => ({ x: paths.flatMap((path) => [...path.map(([x]) => x), null]), y: paths.flatMap((path) => [...path.map(([, y]) => y), null]) });
  const at = (points) => ({ x: points.map(({ point }) => point[0]), y: points.map(({ point }) => point[1]), cliponaxis: false });
  const routes = lines.map((line) => pathOf(line, -Infinity, Infinity));
  const [east, north] = [0, 1].map((side) => extentOf(routes.flat().map((point) => point[side])));
  const room = byId("plan-chart").clientWidth - 2 * PLAN_MARGIN;
  const pixels = Math.min(room / east.size, (isPaper() ? 300 : 380) / north.size); // in a kilometre
  const isNear = (reach) => (one, other) => Math.hypot(one.point[0] - other.point[0], one.point[1] - other.point[1]) * pixels < reach;

  const listed = (view.isListCurrent ? view.stretches : [])
    .filter((stretch) => lines.includes(stretch.line))
    .map((stretch) => ({ stretch, path: pathOf(stretch.line, stretch.start_m, stretch.end_m) }))
    .filter(({ path }) => path.length)
    .map((each) => ({ ...each, point: each.path[each.path.length >> 1] }));
  const [signed, numbered] = [spacedOut(listed, isNear(4), 400), spacedOut(listed, isNear(22))];
  const ranksAt = (each) => listed.filter((other) => other === each || (!numbered.includes(other) && isNear(22)(each, other))).map(({ stretch }) => stretch.rank);
  const stretches = Object.entries(KINDS).reverse().flatMap(([kind, { name, colour, symbol, size }]) => {
    const [own, marked] = [listed, signed].map((list) => list.filter(({ stretch }) => stretch.kind === kind));
    const label = ({ stretch }) => `<b>No. ${stretch.rank}</b><br>${literal(place(stretch.line, stretch.rail, stretch.start_m, stretch.end_m))}`;
    const signs = {
      ...at(marked),
      name,
      legendrank: Object.keys(KINDS).indexOf(kind) + 1,
      mode: "markers+text",
      text: marked.map((each) => (numbered.includes(each) ? ranksAt(each).slice(0, 2).join(", ") : "")),
      textposition: "top center",
      textfont: { color: COLOUR.ink },
      hovertext: marked.map(label),
      hoverinfo: "text",
      customdata: marked.map(({ stretch }) => stretch.rank),
      marker: { color: colour, symbol, size: size + 4, line: { color: "#fff", width: 1 } },
    };
    const extent = { ...along(own.map(({ path }) => path)), mode: "lines", line: { color: colour, width: 4 }, hoverinfo: "skip", showlegend: false };
    return marked.length ? [extent, signs] : [];
  });
  const posts = spacedOut(lines.flatMap((line) => postsOf(view, line, pathOf)), isNear(60), 40);
  // Each at its own share of the way along, since parallel tracks lie on one another.
  const names = routes.flatMap((route, number) => {
    const point = route[Math.floor((route.length * (number + 0.5)) / lines.length)];
    return point && lines.length > 1 ? { point, text: `<br><br><b>${literal(log.lines[lines[number]])}</b>` } : [];
  });
  const plain = { hoverinfo: "skip", showlegend: false };
  const traces = [
    { ...along(routes), ...plain, mode: "lines", line: { color: COLOUR.grey, width: 3 } },
    { ...at(posts), ...plain, mode: "markers+text", text: posts.map(({ text }) => `<br>${text}`), textposition: "bottom center", marker: { color: COLOUR.quiet, size: 5 } },
    { ...at(names), ...plain, mode: "text", text: names.map(({ text }) => text), textposition: "bottom center" },
    ...stretches,
  ];
  const tall = north.size * pixels + 20;
  const around = ({ middle }, size) => ({ visible: false, fixedrange: true, range: [-1, 1].map((side) => middle + (side * size) / pixels / 2) });
  const layout = {
    height: 2 * PLAN_MARGIN + tall,
    margin: { l: PLAN_MARGIN, r: PLAN_MARGIN, t: PLAN_MARGIN, b: PLAN_MARGIN, autoexpand: false },
    legend: { ...LEGEND, yref: "container", yanchor: "top" },
    xaxis: around(east, room),
    yaxis: around(north, tall),
  };
  draw(byId("plan-chart"), "Plan of the route", traces, layout, ({ customdata: rank }) => {
    const stretch = view.edition.stretches[rank - 1];
    if (stretch.worst !== null) choose({ stretch, segment: log.segmentsById.get(stretch.worst) });
  });
  fill("plan-note", sentences("North is up.", listed.length > 0 && "Numbers are those of the list. Where stretches lie together, the most urgent are named."));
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
    const position = (from + (steps && ((to - from) * step) / steps) - chainages[0]) / spacing;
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
