"""The order of the training data, as a function of an example's index."""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random
from typing import Generic, TypeVar

from ..scenes.scene import room_of
from ..utils.errors import InputError
from .recipe import Recipe

Item = TypeVar("Item")


def hold_out(rooms: Sequence[str]) -> set[str]:
    """One room in twenty, or one at least where there are five, for validation. Scans of one room stay together."""
    places = sorted({room_of(room) for room in rooms}, key=lambda place: zlib.crc32(place.encode()))
    kept = set(places[: max(len(places) // 20, len(places) >= 5)])
    return {room for room in rooms if room_of(room) in kept}


class Stream(Generic[Item]):
    """The user's rows, shuffled anew each epoch, with generated ones spread evenly among them.

    `generate(seed)` gives the items of one generated room, or none; each room serves `per_room` indices.
    """

    def __init__(
        self, recipe: Recipe, rows: Sequence[Item], generate: Callable[[str], list[Item]], per_room: int
    ) -> None:
        if recipe.generated < 1 and not rows:
            raise InputError("none of the queries can be trained on: each needs a known scene and target_ids")
        self.recipe, self.rows, self.generate, self.per_room = recipe, rows, generate, per_room
        self._order = lru_cache(maxsize=2)(self._shuffled)
        self._room = lru_cache(maxsize=2)(self.generated)

    def _given_before(self, index: int) -> int:
        return math.floor(index * (1 - self.recipe.generated))

    def is_given(self, index: int) -> bool:
        """Whether this example is one of the user's rows."""
        return self._given_before(index + 1) > self._given_before(index)

    def __getitem__(self, index: int) -> Item:
        before = self._given_before(index)
        if self.is_given(index):
            epoch, place = divmod(before, len(self.rows))
            return self.rows[self._order(epoch)[place]]
        room, place = divmod(index - before, self.per_room)
        items = self._room(f"train {self.recipe.seed} {room}")
        return items[place % len(items)]

    def _shuffled(self, epoch: int) -> list[int]:
        return Random(f"{self.recipe.seed} {epoch}").sample(range(len(self.rows)), len(self.rows))

    def generated(self, seed: str) -> list[Item]:
        for attempt in range(200):
            if items := self.generate(f"{seed} {attempt}"):
                return items
        raise InputError("the generator finds no sentence with only these relations; name more")

    def validation(self, rows: Sequence[Item]) -> list[Item]:
        """A fixed sample of the held-out rows or, where there are none, of rooms that no training sees."""
        count = self.recipe.validation_rows
        if self.recipe.generated < 1:
            return Random(0).sample(list(rows), min(count, len(rows)))
        return [self.generated(f"validation {room}")[0] for room in range(count)]
