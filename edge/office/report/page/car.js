// The car's health.

const MOST_EVENTS = 8;

function showCar(view) {
  const runs = log.runs.filter((run) => run.to_s >= view.since && run.from_s < view.until);
  if (!show("car", runs.length > 0)) return;
  const [live, timed] = [runs.filter((run) => run.is_live), runs.filter((run) => run.latency_ms)];
  const total = (own, name) => own.reduce((sum, run) => sum + run[name], 0);
  const [received, lost] = [total(runs, "samples_received"), total(runs, "samples_lost")];
  const deadlines = [...new Set(timed.map((run) => run.deadline_ms))];
  const kinds = present([live.length > 0 && counted(live.length, "live run"), runs.length > live.length && counted(runs.length - live.length, "analysis of recordings", "analyses of recordings")]);
  fill("car-note", `From ${kinds.join(" and ")}. A run counts whole, even where it reaches beyond the filters. A feed with no sample counter may have lost more than is shown.`);
  fill(
    "car-facts",
    fact("Samples lost", whole(lost), lost ? `${percent(lost / (lost + received))} of ${whole(lost + received)}` : `${whole(received)} received`),
    fact("Unreadable input", whole(total(runs, "frames_rejected")), "lines or frames"),
    fact("Passes dropped", whole(total(runs, "passes_dropped")), "for want of time or disk"),
    timed.length
      ? [
          fact("Late results", whole(total(live, "deadline_misses")), `of ${counted(total(live, "passes"), "live pass", "live passes")}`),
          fact("Slowest result", `${figure(Math.max(...timed.map((run) => run.latency_ms[2])))} ms`, `the deadline is ${deadlines.join(" or ")} ms`),
        ]
      : fact("Late results", "–", "only live passes have a deadline"),
  );
  if (show("latency", timed.length > 1)) drawLatency(timed);
  else if (timed.length) byId("car-facts").append(fact("Usual result", `${figure(timed[0].latency_ms[0])} ms`, `99% within ${figure(timed[0].latency_ms[1])} ms`));
  const events = live.toReversed().flatMap((run) => run.events).filter(([time]) => view.since <= time && time < view.until).slice(0, MOST_EVENTS);
  const columns = [["When", ([time]) => moment(time), "tight"], ["The car’s latest messages", ([, message, times]) => [message, times > 1 && ` (${whole(times)} times)`], "note"]];
  fill("events", events.length > 0 && table(columns, events));
}

function drawLatency(runs) {
  const x = runs.map((run) => iso(run.from_s));
  const hovertemplate = "<b>%{y:.1f} ms</b><br>%{x|%-d %b %Y}<extra></extra>";
  const styles = [["Median", COLOUR.blue, "circle"], ["99% within", COLOUR.pale, "square"], ["Slowest", COLOUR.ink, "triangle-up-open"]];
  const traces = styles.map(([name, color, symbol], at) => ({ name, x, y: runs.map((run) => run.latency_ms[at]), mode: "markers", marker: { color, symbol }, hovertemplate }));
  const deadline = { name: "Deadline", x, y: runs.map((run) => run.deadline_ms), mode: "lines", line: { ...LIMIT_LINE, shape: "hv" }, hovertemplate };
  const layout = { height: fitted(230), xaxis: dateAxis(), yaxis: axis("ms", { type: "log", dtick: 1 }) };
  draw(byId("latency-chart"), "Latency of each live run against its deadline", [...traces, deadline], layout);
}
