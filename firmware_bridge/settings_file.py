"""Reading a TOML file into checked settings, with errors that name the key."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from railedge.firmware_bridge.errors import RailedgeError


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
        return table


Settings = TypeVar("Settings", bound=BaseModel)


def read_settings(path: Path, model: type[Settings]) -> Settings:
    try:
        return model.model_validate(tomli.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise RailedgeError(f"{path} does not exist. Run `railedge init`, or give --config.") from None
    except UnicodeDecodeError:
        raise RailedgeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        raise RailedgeError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise RailedgeError(f"{path}: {describe_invalid(error)}") from None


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
