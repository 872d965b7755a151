"""A physical track and car with known truth."""

from typing import Literal

DamageKind = Literal["corrugation", "spalling", "head_checks"]
Growth = Literal["s_curve", "fast_flat_fast"]
