"""Tables for the terminal. They are Markdown, so that they can go into a report as they are."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[_cell(value) for value in row] for row in rows]
    alignment = ["left"] + ["right"] * (len(headings) - 1)
    return f"\n{title}\n\n" + tabulate(cells, headings, "pipe", disable_numparse=True, colalign=alignment)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if 0.01 <= abs(value) < 100 else f"{value:.3g}"
    return "" if value is None else str(value)
