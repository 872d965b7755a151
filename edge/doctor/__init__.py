"""The checks of `railedge doctor`. None of them changes anything on disk."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "skipped", "warning", "failed"]  # failed: it would stop or falsify measurement
    found: str
    remedy: str | None = None

    def describe(self, check: str) -> str:
        verdict = "FAILED" if self.verdict == "failed" else self.verdict
        line = f"{verdict:<8}{check:<13}{self.found}"
        text = f"{line}\n{'':<21}-> {self.remedy}" if self.remedy else line
        return text.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
