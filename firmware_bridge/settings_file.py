"""Reading a TOML file into checked settings, with errors that name the key."""

import difflib
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from railedge.firmware_bridge.common.messages import RailedgeError

_MAX_CHARACTERS = 1_000_000


class Section(BaseModel):
    """A table of settings. A misspelt key is refused, because ignoring it would apply a default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config.get("extra") != "ignore":
            for key in table:
                if key not in cls.model_fields:
                    close = difflib.get_close_matches(key.lower(), cls.model_fields, n=1)
                    hint = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(cls.model_fields)}."
                    raise ValueError(f"unknown key {key!r}. {hint}")
            return {key: _normalise(key, value, cls.model_fields[key].annotation) for key, value in table.items()}
        return table


def _normalise(key: str, value: Any, kind: Any) -> Any:
    """Accepts a choice in any case, m/s² for m/s2, and a number for a name. Refuses true where a number is needed."""
    kinds = (kind, *get_args(kind))
    if isinstance(value, bool) and bool not in kinds and Any not in kinds:
        raise ValueError(f"{key} cannot be {str(value).lower()}")
    if type(value) is int and kind in (str, str | None):
        return str(value)
    if isinstance(value, str):
        choices = [choice for each in kinds if get_origin(each) is Literal for choice in get_args(each)]
        return next((choice for choice in choices if _plain(str(choice)) == _plain(value)), value)
    return value


def _plain(choice: str) -> str:
    return re.sub(r"[\s^_-]", "", unicodedata.normalize("NFKC", choice).casefold())


Settings = TypeVar("Settings", bound=BaseModel)


def read_settings(path: Path, model: type[Settings]) -> Settings:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
        if len(text) > _MAX_CHARACTERS:
            raise RailedgeError(f"{path} is over the limit of {_MAX_CHARACTERS:,} characters. Is it the config?")
        return model.model_validate(tomli.loads(text.replace("\xa0", " ")))  # as pasted from a web page
    except FileNotFoundError:
        raise RailedgeError(f"{path} does not exist. Run `railedge init`, or give --config.") from None
    except UnicodeDecodeError:
        raise RailedgeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        raise RailedgeError(f"{path} is not valid TOML: {error}{_quote_line(text, error)}") from None
    except ValidationError as error:
        raise RailedgeError(f"{path}: {describe_invalid(error)}") from None
    except (RecursionError, ValueError, OverflowError) as error:
        raise RailedgeError(f"{path} is nested too deeply, or has too large a number: {error!s:.100}") from None


def _quote_line(text: str, error: Exception) -> str:
    place = re.search(r"at line (\d+)", str(error))
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()
    return f": {line[:100]!r}. Put text in straight quotes, and write numbers as 2000 or 0.92, with no unit."


def describe_invalid(error: ValidationError) -> str:
    return "; ".join(_describe(problem) for problem in error.errors()[:3])


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "missing":
        return f"{key} is missing"
    message = str(problem["msg"]).removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "json_invalid"):
        message += f", not {problem['input']!r:.60}"
    return f"{key}: {message}" if key else message
