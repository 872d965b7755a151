"""The settings of both models, and the papers' networks and comparisons as presets of them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

import tomli
from pydantic import Field, PositiveInt, ValidationError, model_validator

from railedge.edge.predictions.steps import MAX_WINDOW
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings_file import Section, describe_invalid

Reading = Literal["changes", "spectrum", "both"]
_Width = Annotated[int, Field(ge=1, le=512)]


class Recipe(Section):
    """How a network is trained."""

    learning_rate: float = Field(default=5e-3, gt=0, le=1)
    batch: int = Field(default=64, ge=2, le=4096)
    epochs: PositiveInt | None = None  # by default the number of lives decides
    anneal: bool = True  # the learning rate falls to 0, so no validation data is needed to choose the last epoch
    members: int = Field(default=1, ge=1, le=16)  # networks whose outputs are averaged
    folds: int = Field(default=6, ge=0, le=50)  # of lives, each held out in turn to find the errors
    tuned: bool = False  # so that an evaluation on the same lives can say so


class LifeSettings(Recipe):
    input: Literal["history", "waveform"] = "history"
    convolution: bool = True
    pooling: tuple[PositiveInt, ...] = Field(default=(1,), min_length=1, max_length=8)  # after each convolution
    filters: _Width = 64
    kernel: int = Field(default=3, ge=1, le=65)
    recurrent: Literal["none", "lstm", "bilstm"] = "bilstm"
    hidden: _Width = 16
    attention: Literal["none", "self", "residual"] = "residual"
    dropout: float = Field(default=0.2, ge=0, le=0.9)
    members: int = Field(default=2, ge=1, le=16)
    # For histories: a set of members is trained on each of these, and held-out lives set their weights.
    reads: tuple[Reading, ...] = Field(default=("changes", "spectrum", "both"), min_length=1, max_length=3)
    age: bool = True
    augment: bool = True

    @model_validator(mode="after")
    def _check_kernel(self) -> "LifeSettings":
        if not self.kernel % 2:
            raise ValueError(f"kernel must be odd, not {self.kernel}")
        return self

    @property
    def readings(self) -> tuple[Reading, ...]:
        return self.reads if self.input == "history" else ("both",)


class TrendSettings(Recipe):
    learning_rate: float = Field(default=1.5e-3, gt=0, le=1)
    window: int = Field(default=24, ge=2, le=MAX_WINDOW)
    horizon: int = Field(default=10, ge=1, le=100)
    relative: bool = True  # it predicts the change from the last value, and so starts as the naive forecast
    bidirectional: bool = True
    blocks: int = Field(default=2, ge=1, le=6)
    filters: _Width = 12
    kernel: int = Field(default=3, ge=1, le=16)
    pooling: PositiveInt = 4
    recurrent: bool = True
    hidden: _Width = 12
    attention: bool = True
    dropout: float = Field(default=0.1, ge=0, le=0.9)
    members: int = Field(default=3, ge=1, le=16)
    folds: int = Field(default=4, ge=0, le=50)

    @model_validator(mode="after")
    def _check_pooling(self) -> "TrendSettings":
        if self.window % self.pooling:
            raise ValueError(f"window ({self.window}) must be a multiple of pooling ({self.pooling})")
        return self


Settings = TypeVar("Settings", LifeSettings, TrendSettings)
COMMANDS: dict[type[Recipe], str] = {LifeSettings: "rul", TrendSettings: "trend"}

_PLAIN = {"learning_rate": 1e-3, "anneal": False, "members": 1, "folds": 0}
_LIFE_PAPER = _PLAIN | {"input": "waveform", "pooling": (2,), "filters": 32, "hidden": 32, "batch": 16, "epochs": 100}
# The trend paper searches its widths, kernel and rates, and does not state the window. These lie in its ranges.
_TREND_PAPER = _PLAIN | {"window": 8, "horizon": 1, "relative": False, "blocks": 3, "pooling": 1, "filters": 32}
_TREND_PAPER |= {"hidden": 32, "batch": 128, "epochs": 1000}
PRESETS: dict[type[Recipe], dict[str, dict[str, Any]]] = {
    LifeSettings: {
        "default": {},
        "paper": _LIFE_PAPER,
        "cnn-bilstm-sa": _LIFE_PAPER | {"attention": "self"},
        "cnn-bilstm": _LIFE_PAPER | {"attention": "none"},
        "cnn-lstm": _LIFE_PAPER | {"attention": "none", "recurrent": "lstm"},
        "lstm": _LIFE_PAPER | {"attention": "none", "recurrent": "lstm", "convolution": False},
        "cnn": _LIFE_PAPER | {"attention": "none", "recurrent": "none"},
    },
    TrendSettings: {
        "default": {},
        "paper": _TREND_PAPER,
        "bitcn-bigru": _TREND_PAPER | {"attention": False},
        "tcn-gru": _TREND_PAPER | {"attention": False, "bidirectional": False},
        "tcn": _TREND_PAPER | {"attention": False, "bidirectional": False, "recurrent": False},
    },
}


def preset(kind: type[Settings], name: str) -> Settings:
    if name.lower() not in PRESETS[kind]:
        raise RailedgeError(f"there is no preset {name!r} for {COMMANDS[kind]}. Use {', '.join(PRESETS[kind])}.")
    return kind.model_validate(PRESETS[kind][name.lower()])


def changed(settings: Settings, **values: Any) -> Settings:
    try:
        return type(settings).model_validate(settings.model_dump() | values)
    except ValidationError as error:
        raise RailedgeError(f"in the settings, {describe_invalid(error)}") from None


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Each is KEY=VALUE. A value is read as TOML, or else as a word."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise RailedgeError(f"--set needs KEY=VALUE, not {assignment!r}.")
        try:
            values[key] = tomli.loads(f"value = {text}")["value"]
        except tomli.TOMLDecodeError:
            values[key] = text
    return values
