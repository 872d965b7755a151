"""The summary, the page's own files and plotly.js as one HTML file."""

import base64
import hashlib
from importlib import metadata, resources

import jinja2
from plotly.offline import get_plotlyjs

from railedge.edge.office.report.summary import Summary

# They share one scope, in this order.
_SCRIPTS = (
    *("log", "words", "view", "charts", "answer", "list", "along", "strip", "heat", "plan"),
    *("detail", "history", "totals", "car", "main"),
)
_LINES_IN_TITLE = 3


def render(summary: Summary) -> str:
    own = "\n".join(['"use strict";', "{", *(_read(f"{name}.js") for name in _SCRIPTS), "}"])
    plotly = get_plotlyjs()
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in (plotly, own))
    names = ", ".join(summary.lines) if len(summary.lines) <= _LINES_IN_TITLE else f"{len(summary.lines)} lines"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(_read("page.html")).render(
        title="Rail corrugation report" + f": {names}" * bool(names) + " (simulated data)" * summary.is_simulated,
        version=metadata.version("railedge"),
        style=_read("page.css"),
        is_simulated=summary.is_simulated,
        steps=summary.steps,
        parts=summary.parts,
        plotly=plotly,
        script=own,
        script_hashes=" ".join(f"'sha256-{digest}'" for digest in digests),
    )


def _read(name: str) -> str:
    return (resources.files("railedge.edge.office.report") / "page" / name).read_text(encoding="utf-8")
