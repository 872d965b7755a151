// The grinding list.

const FIRST_ROWS = 10;
const MORE_ROWS = 100;

function showList(view, rows) {
  if (!show("list", view.stretches.length > 0)) return fill("stretches");
  const shown = view.stretches.slice(0, rows);
  const standingOf = (stretch) => view.edition.standings[stretch.worst];
  const hasAny = (test) => shown.some(test);
  const button = (stretch) => {
    const name = `Number ${stretch.rank}: ${place(stretch.line, stretch.rail, stretch.start_m, stretch.end_m)}`;
    const text = log.is_fixed ? "Show" : chainage(stretch.start_m, stretch.end_m);
    if (stretch.worst === null) return text; // it failed where no pass describes it
    return element("button", { type: "button", class: "link", "aria-label": name }, text);
  };
  const made = table(
    [
      ["No.", (stretch) => stretch.rank, "number"],
      [log.is_fixed ? "Site" : "Line", (stretch) => log.lines[stretch.line], "name"],
      [log.is_fixed ? "Side" : "Rail", (stretch) => capital(stretch.rail)],
      [log.is_fixed ? "History" : "Chainage, km", (stretch) => [button(stretch), !log.is_fixed && small(distance(stretch.end_m - stretch.start_m))], "tight"],
      hasAny((stretch) => stretch.rms_um !== null)
        ? ["Roughness", (stretch) => stretch.rms_um && [`${whole(stretch.rms_um)} µm`, small(`at ${stretch.band} mm`)], "number"]
        : ["Health (CHI)", (stretch) => standingOf(stretch)?.chi?.toFixed(1), "number"],
      !log.is_fixed && ["Wavelength", (stretch) => stretch.wavelength_mm && `${whole(stretch.wavelength_mm)} mm`, "number"],
      ["Reaches the limit", limitCell, "tight"],
      ["Why it is listed", (stretch) => stretch.why.replace(/(\d) (?=[µm]?m\b)/g, "$1\u00a0")],
    ],
    shown,
  );
  [...made.tBodies[0].rows].forEach((row, at) => {
    row.dataset.rank = shown[at].rank;
    if (shown[at].worst === null) return;
    row.addEventListener("click", () => choose({ stretch: shown[at], segment: log.segmentsById.get(shown[at].worst) }));
  });
  fill("stretches", made);
  const hasMore = show("more", shown.length < view.stretches.length);
  fill(
    "list-note",
    sentences(
      hasMore && `The first ${whole(shown.length)} of ${whole(view.stretches.length)}.`,
      !log.is_fixed && "Levels are of each stretch’s worst segment.",
      hasAny((stretch) => stretch.kind !== "over" && stretch.dates_s[1]) && "A range of dates is an 80% interval.",
      view.stretches.length < view.edition.stretches.length && "Filters keep each stretch whole, with its number.",
    ),
  );
  const command = `railedge report --until ${view.isListCurrent ? "" : iso(view.until - 1).slice(0, 10)}`;
  const caveat = `This list and the verdicts on each segment are by the latest passes. The log is too large for this file to hold those of the chosen date, which \`${command}\` gives. The charts and the shares do follow the dates.`;
  notice("list-date", !view.isListCurrent && withCode(caveat));
}

function limitCell({ kind, urgency, dates_s: [low, date, high] }) {
  const signed = (text) => element("span", { class: kind }, element("span", { class: "sign", "aria-hidden": "true" }, KINDS[kind].sign), text);
  if (urgency === "failed") return signed("Failed");
  if (kind === "blind") return signed("Unknown");
  if (kind === "over") return [signed("Over the limit"), small(low ? `crossed ${range(low, date)}` : `since ${when(date)} or before`)];
  return date ? [signed(when(date)), small(range(low, high))] : signed("No date");
}

function range(from, to) {
  const [first, last] = [when(from), when(to)];
  if (first === last) return first;
  if (log.is_fixed) return day(from) === day(to) ? `${first} to ${last.slice(-5)}` : `${first} to ${last}`;
  return `${first.slice(-4) === last.slice(-4) ? first.slice(0, -5) : first} to ${last}`;
}

function markChosenRow(stretch) {
  for (const row of byId("stretches").querySelectorAll("tbody tr")) row.ariaCurrent = +row.dataset.rank === stretch?.rank ? "true" : null;
}
