"""The summary, the page's own files and plotly.js as one HTML file.

The page's scripts are ES modules, but the file holds them as one inline script. The Content-Security-Policy can then
allow just that script and plotly.js, each by its hash. Each module becomes a function that returns its exports, and
runs after those that it imports. So the modules keep to `import { a, b } from "./name.js";`, `export const` and
`export function`, and have no cycle of imports.
"""

import base64
import hashlib
import re
from graphlib import TopologicalSorter
from importlib import metadata, resources

import jinja2
from plotly.offline import get_plotlyjs

from railedge.edge.office.report.summary import Summary

_PAGE = resources.files("railedge.edge.office.report") / "page"
_IMPORT = re.compile(r'^import (?P<names>\{\s*\w+(,\s*\w+)*,?\s*\}) from "\./(?P<file>\w+\.js)";', re.MULTILINE)
_EXPORT = re.compile(r"^export (?P<declaration>(const|function|async function) (?P<name>\w+))", re.MULTILINE)
_OTHER_FORM = re.compile(r"^(import|export)\b.*", re.MULTILINE)
_LINES_IN_TITLE = 3


def render(summary: Summary) -> str:
    own, plotly = _joined_modules(), get_plotlyjs()
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in (plotly, own))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(_read("page.html")).render(
        title=_title(summary),
        version=metadata.version("railedge"),
        style=_read("page.css"),
        is_simulated=summary.is_simulated,
        stages=summary.stages,
        parts=summary.parts,
        plotly=plotly,
        script=own,
        script_hashes=" ".join(f"'sha256-{digest}'" for digest in digests),
    )


def _title(summary: Summary) -> str:
    title = "Rail corrugation report"
    if len(summary.lines) > _LINES_IN_TITLE:
        title += f": {len(summary.lines)} lines"
    elif names := ", ".join(summary.lines):
        title += f": {names}"
    return f"{title} (simulated data)" if summary.is_simulated else title


def _joined_modules() -> str:
    imports: dict[str, list[str]] = {}
    waiting = ["main.js"]
    while waiting:
        file = waiting.pop()
        imports[file] = [found["file"] for found in _IMPORT.finditer(_read(file))]
        waiting += [each for each in imports[file] if each not in imports]
    functions = map(_as_function, TopologicalSorter(imports).static_order())
    return "\n".join(['"use strict";', "{", "const modules = {};", *functions, "}"])


def _as_function(file: str) -> str:
    source = _read(file)
    exports = ", ".join(found["name"] for found in _EXPORT.finditer(source))
    body = _IMPORT.sub(r'const \g<names> = modules["\g<file>"];', source)
    body = _EXPORT.sub(r"\g<declaration>", body)
    if other := _OTHER_FORM.search(body):
        raise ValueError(f"{file} has a form of import or export that the report cannot hold: {other[0]}")
    return f'modules["{file}"] = (() => {{\n{body}\nreturn {{ {exports} }};\n}})();'


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")
