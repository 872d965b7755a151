"""A physical track and car with known truth."""

from typing import Literal

DamageKind = Literal["corrugation", "spalling", "head_checks"]
FormName = Literal["ballast", "slab", "resilient", "floating_slab"]
WheelFault = Literal["none", "polygon", "flat", "worn"]
Growth = Literal["s_curve", "fast_flat_fast"]
