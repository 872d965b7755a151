"""What the demo found, beside what the simulator knows."""

from contextlib import closing
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from railedge.edge.config import DAY_S
from railedge.edge.log.formats import LOG
from railedge.edge.log.runs import read_status
from railedge.edge.office.planning.standings import read_standings
from railedge.edge.office.planning.stretches import grinding_list
from railedge.export.demo.lines import true_state
from railedge.firmware_bridge.common.times import format_time
from railedge.train.simulation.campaign import Campaign

_HEADINGS = ("Rail", "Chainage m", "µm", "True", "At limit", "True", "CHI", "Next", "Life")


def show(log: Path, service: Campaign) -> None:
    with closing(LOG.open_to_read(log)) as db:
        status = read_status(db)
        stretches = grinding_list(db, read_standings(db))
    limit_um = service.ride.config.limits.rms_um["30-100"]
    table = Table(*_HEADINGS, box=box.SIMPLE, padding=(0, 0, 0, 1))
    table.title = f"Where to grind on this SIMULATED line, whose limit is {limit_um:g} µm"
    for stretch in stretches:
        row = stretch.worst.standing.row
        truth = true_state(service.ride.track, stretch.rail, row["start_m"], limit_um)
        table.add_row(
            stretch.rail,
            f"{stretch.start_m:g}–{stretch.end_m:g}",
            *(_number(value, 0) for value in (row["rms_30_100_um"], truth and truth[0])),
            *(
                format_time(day)[:10] if day else ""
                for day in (stretch.dates_s[1], truth and service.began_s + truth[1] * DAY_S)
            ),
            *(_number(row[name], digits) for name, digits in (("chi", 1), ("chi_forecast", 1), ("life_left", 2))),
        )
    table.caption = "µm is the worst segment's RMS in one pass, and the truth beside it is the whole patch's."
    console = Console(highlight=False, markup=False)
    console.print(table)
    console.print(
        "Today's live run: {samples_received:,} samples received, {samples_lost} lost, {passes} passes, "
        "{deadline_misses} deadlines missed, {latency_ms[p50]:.1f} ms at the median on {backend}.".format(**status)
    )
    console.print("The track is simulated, and says nothing of real rail.")


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"
