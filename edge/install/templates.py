"""The templates that lie beside this file."""

from importlib import resources
from string import Template


def fill(name: str, **values: str) -> str:
    template = resources.files("railedge.edge.install") / name
    return Template(template.read_text(encoding="utf-8")).substitute(values)
