"""The interface that every runtime has, and how a runtime is checked and timed."""

import time
from typing import Protocol

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError

_TIMED_RUNS = 50


class RuntimeFailure(RailedgeError):
    """A runtime is missing or has failed. Another may still serve."""


class WrongAnswers(RuntimeFailure):
    """The network was built wrongly. This is not a temporary fault of the device."""


class Runner(Protocol):
    def run(self, example: Array) -> Array:
        """One example, with no batch axis, to one vector."""

    def close(self) -> None: ...


def rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def check_against_reference(runner: Runner, inputs: Array, outputs: Array, tolerance: float) -> float:
    """Returns the RMS error. It also warms the runner up, before any deadline counts."""
    error = rms(np.stack([runner.run(example) for example in inputs]) - outputs)
    if not error <= tolerance:
        raise WrongAnswers(f"the network's outputs are off by {error:.3g} from the bundle's reference.")
    return error


def latencies_ms(runner: Runner, inputs: Array, runs: int = _TIMED_RUNS) -> Array:
    """The times include the copies to and from the device, as in the daemon."""
    runner.run(inputs[0])
    ends_ns = [time.perf_counter_ns()]
    for number in range(runs):
        runner.run(inputs[number % len(inputs)])
        ends_ns.append(time.perf_counter_ns())
    return np.diff(ends_ns) / 1e6
