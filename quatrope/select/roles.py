"""What each token of a prompt holds."""

from __future__ import annotations

from enum import IntEnum


class Role(IntEnum):
    """The values of `object_roles`.

    `OBJECT` is the one token of an object in the `question_first` layout. In the published layouts an object has an
    `ID`, its 3D `FEATURES`, its `IMAGE` features, and an `EDGE` to each neighbour.

    Example:
        >>> Role(5).name
        'EDGE'
    """

    TEXT = 0
    OBJECT = 1
    ID = 2
    FEATURES = 3
    IMAGE = 4
    EDGE = 5
