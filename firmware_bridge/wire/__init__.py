"""The wire formats: CSV lines, railedge frames and WitMotion frames. `codec.py` has one entry for each."""

from typing import Literal

# It is declared here so that the command line can list the formats without importing NumPy.
WireFormat = Literal["csv", "railedge", "witmotion"]
