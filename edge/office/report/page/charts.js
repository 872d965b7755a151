// What the charts share.

const pageStyle = getComputedStyle(document.body);
const COLOUR = Object.fromEntries(
  ["ink", "quiet", "rule", "wash", "blue", "pale", "over", "due", "grey"].map((name) => [name, pageStyle.getPropertyValue(`--${name}`).trim()]),
);
// How each kind of listing is told apart, in the list and in the charts.
const KINDS = {
  over: { sign: "▲", symbol: "triangle-up", size: 11, colour: COLOUR.over, name: "Needs work now" },
  due: { sign: "◆", symbol: "diamond", size: 8, colour: COLOUR.due, name: "Nearing a limit" },
  seen: { sign: "●", symbol: "circle", size: 8, colour: COLOUR.blue, name: "Corrugated" },
  blind: { sign: "■", symbol: "square", size: 7, colour: COLOUR.quiet, name: "To be inspected" },
};
const LEGEND = { bgcolor: "rgba(0, 0, 0, 0)", orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false };
const LIMIT_LINE = { color: COLOUR.ink, width: 1.2, dash: "dash" };

// Plotly reads tags in any text, and placeholders in templates. Users' text goes through this, and into no template.
const literal = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const isPaper = () => document.body.classList.contains("paper");
const fitted = (height) => height * (isPaper() ? 0.85 : 1);
const axisTitle = (measure) => (measure.unit ? `${measure.name}, ${measure.unit}` : measure.name);

function axis(title, more = {}) {
  const text = { text: title, standoff: 8 };
  return { title: text, gridcolor: COLOUR.wash, linecolor: COLOUR.grey, zeroline: false, fixedrange: true, ...more };
}

function dateAxis(more = {}) {
  const tickformatstops = [
    { dtickrange: [null, DAY_S * 999], value: "%H:%M\n%-d %b %Y" },
    { dtickrange: [DAY_S * 999, DAY_S * 27_000], value: "%-d %b\n%Y" },
    { dtickrange: [DAY_S * 27_000, null], value: "%b %Y" },
  ];
  return axis("", { type: "date", nticks: 7, tickformatstops, ...more });
}

// `description` is what a screen reader says in the chart's place.
function draw(target, description, traces, layout, onClick) {
  const font = { family: pageStyle.fontFamily, size: isPaper() ? 10 : 12, color: COLOUR.quiet };
  // It is slow to start, so it waits until the list has been shown.
  if (!window.Plotly) document.body.append(element("script", {}, byId("plotly").textContent));
  Plotly.purge(target);
  target.setAttribute("role", "img");
  target.setAttribute("aria-label", description);
  Plotly.newPlot(
    target,
    traces.filter(Boolean),
    {
      font,
      width: target.clientWidth,
      margin: { l: 56, r: 12, t: 30, b: 42 },
      hovermode: "closest",
      hoverlabel: { bgcolor: "#fff", bordercolor: COLOUR.grey, font: { ...font, color: COLOUR.ink }, align: "left" },
      showlegend: true,
      legend: { ...LEGEND },
      ...layout,
    },
    { displayModeBar: false, showTips: false, doubleClick: false },
  );
  if (onClick) target.on("plotly_click", ({ points }) => onClick(points[0]));
}

function erase(target) {
  window.Plotly?.purge(target);
  target.removeAttribute("role");
  target.removeAttribute("aria-label");
}
