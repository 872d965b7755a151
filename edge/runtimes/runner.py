"""The one interface that every runtime stands behind."""

from typing import Protocol

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError

TOLERANCE = 1e-3  # of the largest reference output; FP32 runtimes differ by far less


class RuntimeFailure(RailedgeError):
    """A runtime is missing or has failed. Another may still serve."""


class Runner(Protocol):
    def run(self, example: Array) -> Array:
        """One example, with no batch axis, to one vector."""

    def close(self) -> None: ...


def check_against_reference(runner: Runner, inputs: Array, outputs: Array) -> float:
    """Returns the largest error. It also warms the runner up, before any deadline counts."""
    error = float(np.abs(np.stack([runner.run(example) for example in inputs]) - outputs).max())
    if not error <= TOLERANCE * max(1.0, float(np.abs(outputs).max())):
        raise RuntimeFailure(f"the network's outputs are off by {error:.3g} from the bundle's reference")
    return error
