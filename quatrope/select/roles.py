"""What each token of a prompt holds."""

from __future__ import annotations

from enum import IntEnum


class Role(IntEnum):
    """What a token holds."""

    TEXT = 0
    OBJECT = 1
    ID = 2
    FEATURES = 3
    IMAGE = 4
    EDGE = 5
