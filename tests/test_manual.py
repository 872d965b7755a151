"""README.md and docs/, as they stand."""

import re
from typing import get_args
from urllib.parse import urlsplit

import pytest
import tomli
from pydantic import BaseModel

from railedge.edge import quality
from railedge.edge.config import Config
from railedge.edge.log.results import COLUMNS, SPECTRUM_COLUMNS
from railedge.edge.office.config import OfficeConfig
from railedge.edge.office.planning.tables import GRINDING_COLUMNS
from railedge.firmware_bridge.settings import SensorSettings
from railedge.train.settings import LifeSettings, TrendSettings
from support.manual import PAGES, anchors, blocks, code_spans, command_of, commands, defined, inline, options_of
from support.reader import Reader, Scenes

ONLY_PARSED = {
    "railedge compile bundle": "it needs a GPU; export/test_engines.py runs it on a stand-in",
    "railedge reproduce life phm2012/": "it takes minutes; train/test_papers.py runs it with no bearings",
}


def each(chosen):
    return pytest.mark.parametrize("block", list(filter(chosen, blocks())), ids=lambda block: block.name)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, request):
    return Scenes(tmp_path_factory.mktemp("scenes"), lambda: request.getfixturevalue("trained"))


@pytest.fixture
def reader(scenes, tmp_path):
    return Reader(scenes, tmp_path)


@each(lambda block: block.lines)
def test_the_commands_run(block, reader):
    for words in block.lines:
        if " ".join(words) not in ONLY_PARSED:
            reader.type(*words)


@pytest.mark.parametrize("line", ONLY_PARSED)
def test_a_command_that_cannot_run_here_is_parsed(line):
    assert line.split() in [words for block in blocks() for words in block.lines]
    name, rest = command_of(line.split()[1:])
    assert commands()[name].make_context("railedge", rest).params


@each(lambda block: block.language == "python")
def test_the_python_runs(block, reader, monkeypatch, capsys):
    monkeypatch.chdir(reader.work_for(()).folder)
    exec(block.text, {})
    assert "nan" not in capsys.readouterr().out


@each(lambda block: block.language == "toml")
def test_the_configs_are_valid(block):
    tables = tomli.loads(block.text)
    if tables.keys() == {"sensor"}:
        SensorSettings.model_validate(tables["sensor"])
    else:
        (Config if "sensor" in tables else OfficeConfig).model_validate(tables)


def test_no_block_is_in_a_language_that_escapes_the_tests():
    # edge/test_grinding_list.py runs the SQL, and firmware_bridge/test_firmware.py decodes the hex.
    assert {block.language for block in blocks()} <= {"sh", "python", "toml", "sql", "hex", "text", ""}


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_in_the_prose_exist(page):
    for span in code_spans(page):
        words = span.removeprefix("railedge ").split()
        name, rest = command_of(words)
        if span.startswith("railedge "):
            assert not (hasattr(commands()[name], "commands") and rest and rest[0].isalpha()), span
        if name or span.startswith(("railedge ", "--")):
            assert set(re.findall(r"(?<!\S)--[a-z][\w-]*", span.replace("[", " "))) <= options_of(name), span


def test_every_command_is_shown_in_a_block():
    shown = {command_of(words[1:])[0] for block in blocks() for words in block.lines}
    assert {name for name, command in commands().items() if not hasattr(command, "commands")} - shown <= {("demo",)}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in (urlsplit(token.attrs["href"]) for token in inline(page, "link_open")):
        if not link.scheme:
            target = PAGES[page].parent / link.path if link.path else PAGES[page]
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_the_readme_leads_to_every_page():
    assert PAGES.keys() - {token.attrs["href"] for token in inline("README.md", "link_open")} == {"README.md"}


def keys_of(model):
    for key, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        tables = [kind for kind in kinds if hasattr(kind, "model_fields") and issubclass(kind, BaseModel)]
        yield from [key] * (model is not Config) + [inner for table in tables for inner in keys_of(table)]


def test_the_keys_of_the_config_are_those_that_are_documented():
    documented = {key.rpartition(".")[2] for key in defined("docs/configuration.md")}
    assert documented ^ set(keys_of(Config)) == {"from_m", "to_m"}  # of `forms`, and given in its row


def test_every_setting_of_training_is_documented():
    assert {*LifeSettings.model_fields, *TrendSettings.model_fields} - {*defined("docs/training.md")} == {"tuned"}


@pytest.mark.parametrize(("page", "columns"), [("results", COLUMNS | SPECTRUM_COLUMNS), ("tables", GRINDING_COLUMNS)])
def test_every_column_is_documented(page, columns):
    documented, stem = set(), ""
    for name in defined(f"docs/{page}.md"):
        stem = stem if name.startswith("_") else name
        documented.add(name if name == stem else stem + name)
    by_example = (re.sub(r"_\d+_\d+_(?=um|ms2)", "_30_100_", re.sub(r"_[\d_]+mm_db", "_63mm_db", c)) for c in columns)
    assert set(by_example) - documented == set()


def test_every_reason_for_an_empty_cell_is_documented():
    reasons = {word for name, word in vars(quality).items() if name.isupper() and isinstance(word, str)}
    assert reasons - set(defined("docs/results.md")) == {quality.OK}
