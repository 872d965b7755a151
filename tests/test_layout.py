"""What import-linter cannot see."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SQL = re.compile(r"\.execute(many|script)?\(|\.upsert\(|\b(SELECT|INSERT|UPDATE|DELETE|PRAGMA) ")


def test_all_sql_is_in_the_logs_own_folder():
    sources = (path for top in ("edge", "train", "export", "firmware_bridge") for path in (ROOT / top).rglob("*.py"))
    folders = {path.relative_to(ROOT).parts[:2] for path in sources if SQL.search(path.read_text(encoding="utf-8"))}
    assert folders == {("edge", "log")}
