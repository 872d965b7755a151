"""Work on one entry of the queue: its subject's passes in time order, in slices that can each be stored alone."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from pydantic import BaseModel

from railedge.edge.log.database import Database
from railedge.edge.log.stale import ALWAYS, Checkpoint, Stale, checkpoint_before, replace_checkpoints, settle

Item = TypeVar("Item")
State = TypeVar("State", bound=BaseModel)


class Job(ABC, Generic[Item]):
    """`work` only reads the log, and `store` only writes what it found. So the write lock is never held for long."""

    KEEP_EVERY_PASSES = math.inf  # how far apart the checkpoints are that stay for good

    def __init__(self, db: Database, stale: Stale, end_s: float) -> None:
        self.stale = stale
        self.end_s = end_s  # a later pass has an entry of its own
        self.is_finished = False
        self._db = db
        self._since_s = stale.since_s
        self._first_s = math.inf
        self._reached_s = ALWAYS
        self._slice_after_s = ALWAYS
        self._passes_since_kept = 0
        self._checkpoints: list[Checkpoint] = []

    @property
    def share_done(self) -> float:
        """By time, while it is not finished."""
        return (self._reached_s - self._first_s) / (self.end_s - self._first_s)

    def work(self, for_s: float) -> None:
        """Passes of the same time stay in one slice, since a slice is known by the time that it reached."""
        stop_s = time.monotonic() + for_s
        self._slice_after_s = self._reached_s
        self._checkpoints = []
        for time_s, item in self._passes_after(self._reached_s):
            if time_s > self._reached_s > self._slice_after_s:
                is_stopping = time.monotonic() > stop_s
                # The next change is likely to come just after this one, even if a later pass exists.
                follows_change = self._reached_s <= self.stale.latest_change_s < time_s
                if is_stopping or follows_change or self._passes_since_kept >= self.KEEP_EVERY_PASSES:
                    self._add_checkpoint()
                if is_stopping:
                    return
            self._first_s = min(self._first_s, time_s)
            self._take(item)
            self._reached_s = time_s
            self._passes_since_kept += 1
        self.is_finished = True
        self._add_checkpoint()

    def store(self) -> None:
        self._store_slice()
        replace_checkpoints(self._db, self.stale, self._slice_after_s, self._checkpoints)
        if self.stale.entry_id is not None:
            rest_since_s = max(self._since_s, math.nextafter(self._reached_s, math.inf))
            settle(self._db, self.stale, None if self.is_finished else rest_since_s)
            self.stale = self.stale._replace(since_s=rest_since_s)

    def _add_checkpoint(self) -> None:
        if self._passes_since_kept >= self.KEEP_EVERY_PASSES:
            self._passes_since_kept = 0
        elif self._reached_s == self._slice_after_s and not self._passes_since_kept:
            return  # it would repeat one that is kept
        if state := self._state():
            self._checkpoints.append(Checkpoint(self._reached_s, self._passes_since_kept, state.model_dump_json()))

    def _resume(self, model: type[State]) -> State | None:
        """At the latest checkpoint that still holds. A damaged one is passed over, since it is only derived."""
        if checkpoint := checkpoint_before(self._db, self.stale):
            with suppress(ValueError):
                state = model.model_validate_json(checkpoint.state)
                self._reached_s = checkpoint.time_s
                self._passes_since_kept = checkpoint.passes_since_kept
                return state
        return None

    def _start_again(self) -> None:
        self._reached_s = ALWAYS
        self._passes_since_kept = 0

    def _state(self) -> BaseModel | None:
        return None

    @abstractmethod
    def _passes_after(self, time_s: float) -> Iterator[tuple[float, Item]]: ...

    @abstractmethod
    def _take(self, item: Item) -> None: ...

    @abstractmethod
    def _store_slice(self) -> None: ...
