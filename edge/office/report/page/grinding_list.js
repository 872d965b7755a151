// The table of stretches to grind.

import { isPaper, KINDS } from "./charts.js";
import { byId, element, fill, fillSentences, show, small, table, withCode } from "./elements.js";
import { capital, chainage, distance, iso, place, shortBetween, when, whole } from "./format.js";
import { log } from "./log.js";
import { chooseStretch, chosenOrWorst, markChosenRow } from "./segment_detail.js";

const FIRST_ROWS = 10;
const MORE_ROWS = 100;
let wantedRows = FIRST_ROWS;

export function showList(view) {
  if (!show("list", view.stretches.length > 0)) return fill("stretches");
  const shown = view.stretches.slice(0, isPaper() ? Math.max(wantedRows, MORE_ROWS) : wantedRows);
  const columns = [
    ["No.", (stretch) => stretch.rank, "number"],
    [log.is_fixed ? "Site" : "Line", (stretch) => log.lines[stretch.line], "name"],
    [log.is_fixed ? "Side" : "Rail", (stretch) => capital(stretch.rail)],
    [log.is_fixed ? "History" : "Chainage, km", placeCell, "tight"],
    shown.some((stretch) => stretch.rms_um !== null)
      ? ["Roughness", (stretch) => stretch.rms_um && [`${whole(stretch.rms_um)} µm`, small(`at ${stretch.band} mm`)], "number"]
      : ["Health (CHI)", (stretch) => view.edition.standings[stretch.worst]?.chi?.toFixed(1), "number"],
    !log.is_fixed && ["Wavelength", (stretch) => stretch.wavelength_mm && `${whole(stretch.wavelength_mm)} mm`, "number"],
    ["Reaches the limit", limitCell, "tight"],
    ["Why it is listed", (stretch) => stretch.why.replace(/(\d) (?=[µm]?m\b)/g, "$1\u00a0")], // a unit stays by its number
  ];
  fill("stretches", table(columns, shown));
  byId("stretches").querySelectorAll("tbody tr").forEach((row, at) => {
    row.dataset.rank = shown[at].rank;
    row.addEventListener("click", () => chooseStretch(view, shown[at]));
  });
  const hasMore = show("more", shown.length < view.stretches.length);
  fillSentences(
    "list-note",
    hasMore && `The first ${whole(shown.length)} of ${whole(view.stretches.length)}.`,
    !log.is_fixed && "Levels are of each stretch’s worst segment.",
    shown.some((stretch) => stretch.kind !== "over" && stretch.dates_s[1]) && "A range of dates is an 80% interval.",
    view.stretches.length < view.edition.stretches.length && "Filters keep each stretch whole, with its number.",
  );
  if (!show("list-date", !view.isListCurrent)) return;
  const command = `railedge report --until ${iso(view.until - 1).slice(0, 10)}`;
  const caveat = `This list and the verdicts on each segment are by the latest passes. The log is too large for this file to hold those of the chosen date, which \`${command}\` gives. The charts and the shares do follow the dates.`;
  fill("list-date", withCode(caveat));
}

export function showMoreRows(view) {
  const firstNewRow = wantedRows;
  wantedRows += MORE_ROWS;
  showList(view);
  markChosenRow(chosenOrWorst(view).stretch);
  byId("stretches").querySelectorAll("button")[firstNewRow].focus();
}

function placeCell(stretch) {
  const text = log.is_fixed ? "Show" : chainage(stretch.start, stretch.stop);
  const attributes = { type: "button", class: "link", "aria-label": `Number ${stretch.rank}: ${place(stretch)}` };
  const hasHistory = stretch.worst !== null; // it may have failed where no pass describes it
  return [hasHistory ? element("button", attributes, text) : text, !log.is_fixed && small(distance(stretch.stop - stretch.start))];
}

function limitCell({ kind, urgency, dates_s: [low, date, high] }) {
  const sign = element("span", { class: "sign", "aria-hidden": "true" }, KINDS[kind].sign);
  const signed = (text) => element("span", { class: kind }, sign, text);
  if (urgency === "failed") return signed("Failed");
  if (kind === "blind") return signed("Unknown");
  if (kind === "over") return [signed("Over the limit"), small(low ? `crossed ${shortBetween(low, date)}` : `since ${when(date)} or before`)];
  return date ? [signed(when(date)), small(shortBetween(low, high))] : signed("No date");
}
