// The page's elements. A string only ever becomes a text node.

/** @returns {any} since the checker cannot know which kind of element has the id */
export const byId = (id) => document.getElementById(id);
// So that an optional part can be written as `condition && part`.
export const nonEmpty = (parts) => parts.flat(Infinity).filter((part) => part || part === 0);
export const sentences = (...parts) => nonEmpty(parts).join(" ");

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value) made.setAttribute(name, value);
  made.append(...nonEmpty(children));
  return made;
}

export const fill = (id, ...children) => byId(id).replaceChildren(...nonEmpty(children));
export const fillSentences = (id, ...parts) => fill(id, sentences(parts));
export const small = (text) => text && element("small", {}, text);
export const quiet = (text) => element("p", { class: "quiet" }, text);
export const fact = (name, value, note) => element("div", {}, element("dt", {}, name), element("dd", {}, value, small(note)));
// For our own sentences, which set commands in backticks.
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));

export function show(id, isShown) {
  byId(id).hidden = !isShown;
  return isShown;
}

export function notice(id, ...children) {
  if (show(id, nonEmpty(children).length > 0)) fill(id, children);
}

// A column is [heading, a row's cell, class].
export function table(columns, rows) {
  columns = columns.filter(Boolean);
  const heads = columns.map(([heading, , kind]) => element("th", { scope: "col", class: kind }, heading));
  const cells = (row) => columns.map(([, cell, kind]) => element("td", { class: kind }, cell(row) ?? "–"));
  const body = element("tbody", {}, rows.map((row) => element("tr", {}, cells(row))));
  return element("table", {}, element("thead", {}, element("tr", {}, heads)), body);
}

export function setOptions(select, options, chosen) {
  select.replaceChildren(...options.map(([value, name]) => new Option(name, value, false, value === chosen)));
}
