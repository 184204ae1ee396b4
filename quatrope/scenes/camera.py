"""Where a picture's camera starts, and where its labels go so that none covers another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

HALF_ANGLE = np.pi / 8  # of plotly's field of view
ELEVATION = 0.75  # radians
LEAST_RADIUS = 2.8  # metres
HEIGHTS = np.array([320, 400, 500, 620, 780, 1000])  # pixels, of the plots on which labels must not collide
LETTER_WIDTH = 0.6  # of the font's size
# Pixels right of and below its point, where a label may go.
SHIFTS = [
    (0, -18),
    (0, -38),
    (0, 16),
    (0, -58),
    *((side * x, y) for x in (50, 90) for y in (-40, 30) for side in (1, -1)),
]


@dataclass(frozen=True)
class Camera:
    """It looks at `center` [3], horizontally along `direction` [2], and sees all within `radius` metres of it."""

    center: np.ndarray
    direction: np.ndarray
    radius: float

    @classmethod
    def on(cls, center: np.ndarray, seen: np.ndarray, direction: np.ndarray) -> "Camera":
        """One that has the points `seen` [P, 3] in view."""
        return cls(center, direction, max(LEAST_RADIUS, float(np.linalg.norm(seen - center, axis=1).max())))

    @property
    def ahead(self) -> np.ndarray:
        return np.append(self.direction * np.cos(ELEVATION), -np.sin(ELEVATION))

    @property
    def eye(self) -> np.ndarray:
        return self.center - self.ahead * self.radius / np.tan(HALF_ANGLE)

    def project(self, point: np.ndarray) -> np.ndarray | None:
        """[2] right of and below the plot's middle, in plot heights. None for a point that is out of view."""
        right, offset = np.array([self.direction[1], -self.direction[0], 0]), point - self.eye
        depth = 2 * np.tan(HALF_ANGLE) * (offset @ self.ahead)
        place = np.array([right, np.cross(self.ahead, right)]) @ offset
        return place / depth if (np.abs(place) < depth * np.array([1, 0.55])).all() else None

    def layout(self, low: np.ndarray, high: np.ndarray) -> dict[str, Any]:
        """plotly's settings for a scene with these bounds. It draws their middle at its origin, in units of its own."""

        def named(values: np.ndarray) -> dict[str, float]:
            return dict(zip("xyz", (values / self.radius).tolist(), strict=True))

        middle = (low + high) / 2
        # A background would hide labels.
        axes = {
            f"{axis}axis": {"range": each, "showbackground": False}
            for axis, *each in zip("xyz", low, high, strict=True)
        }
        camera = {"center": named(self.center - middle), "eye": named(self.eye - middle)}
        return axes | {"aspectmode": "manual", "aspectratio": named(high - low), "camera": camera}


def label_shifts(camera: Camera, labels: Sequence[tuple[np.ndarray, str, float]]) -> list[tuple[int, int] | None]:
    """For each point, text and font size, in order of precedence: one of `SHIFTS`, or None where there is no room."""
    places, sizes, shifts = np.zeros((0, len(HEIGHTS), 2)), np.zeros((0, 1, 2)), []
    for point, text, font_size in labels:
        shift, size = None, np.array([LETTER_WIDTH * font_size * len(text), 1.3 * font_size]) + 6
        if (seen := camera.project(point)) is not None:
            tried = seen * HEIGHTS[:, None] + np.array(SHIFTS)[:, None]
            is_free = ~(np.abs(tried[:, None] - places) < (size + sizes) / 2).all(axis=-1).any(axis=(1, 2))
            if is_free.any():
                shift = SHIFTS[is_free.argmax()]
                places, sizes = np.vstack([places, tried[is_free][:1]]), np.vstack([sizes, size[None, None]])
        shifts.append(shift)
    return shifts
