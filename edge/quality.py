"""The words that say why a cell of the results is empty. docs/results.md explains each."""

from collections.abc import Iterable

OK = "ok"

# The pass itself cannot be measured.
GAP = "gap"
TOO_SLOW = "too_slow"
UNSTEADY_SPEED = "unsteady_speed"
CLIPPED = "clipped"
STUCK_CHANNEL = "stuck_channel"
DEAD_CHANNEL = "dead_channel"
DOUBTFUL_POSITION = "doubtful_position"
CAR_CHANGED = "car_changed"
LOOSE_MOUNT = "loose_mount"
PENDING = "pending"

# The daemon could not vouch for the pass.
OVERLOAD = "overload"
WRONG_RATE = "wrong_rate"
UNDATED = "undated"

# It was measured, but something else may have passed for the rail's roughness. The bands that this spoils are empty.
CONTACT_LOSS = "contact_loss"
UNKNOWN_TRACK = "unknown_track"
OTHER_RAIL = "other_rail"
ROUGH_WHEEL = "rough_wheel"
GEAR_TONE = "gear_tone"
DOUBTS = (CONTACT_LOSS, UNKNOWN_TRACK, OTHER_RAIL, ROUGH_WHEEL, GEAR_TONE)
UNSURE_TRACK = "unsure_track"  # its cells are filled, but may be several dB out

# It was measured, but a fit or a network does not apply to it.
NO_BASELINE = "no_baseline"
OTHER_SENSORS = "other_sensors"
UNCALIBRATED_SPEED = "uncalibrated_speed"
NETWORK_FAILED = "network_failed"

# Nothing is wrong with the pass, but the set-up or the history cannot give these cells. They go in `unavailable`.
LOW_RATE = "low_rate"
NO_SPEED = "no_speed"
NO_RESPONSE = "no_response"
UNSUPPORTED_BAND = "unsupported_band"
NO_WAVEFORM = "no_waveform"
NO_LIMIT = "no_limit"
LIMIT_UNMEASURED = "limit_unmeasured"
NO_GROWTH = "no_growth"
NO_LIFE_MODEL = "no_life_model"
NO_TREND_MODEL = "no_trend_model"
OTHER_CHI_FIT = "other_chi_fit"
OTHER_LIMITS = "other_limits"
UNFAMILIAR = "unfamiliar"


def join_reasons(reasons: Iterable[str]) -> str:
    return ";".join(dict.fromkeys(reasons))


def split_reasons(joined: str) -> tuple[str, ...]:
    return tuple(filter(None, joined.split(";")))
