"""What an object token is told about its box, as numbers of about unit size."""

import numpy as np

from ..relations import place_degree
from ..scenes.boxes import heading
from ..scenes.canonical import CanonicalScene
from ..scenes.colors import COLORS, color_fit, opponent
from ..scenes.pairs import seen_along

OWN_SIZE = 18 + len(COLORS)
ROOM_SIZE = 22


def _optional(values: np.ndarray) -> np.ndarray:
    """[N, K + 1] the values, then a flag for the rows that lack them. The flag's weights are a learned "absent"."""
    absent = np.isnan(values).any(axis=1, keepdims=True)
    return np.concatenate([np.where(absent, 0, values), absent], axis=1)


def own_attributes(room: CanonicalScene) -> np.ndarray:
    """[N, OWN_SIZE] size, height above the floor, turn, front and colour: nothing of where it stands."""
    footprint = np.sort(room.own_sizes[:, :2], axis=1)
    sizes = np.log(np.column_stack([footprint, room.sizes]) + 0.05) + 0.5
    heights = np.column_stack([room.bottoms, room.centers[:, 2], room.tops]).clip(-1, 4) - 0.5
    fits = np.column_stack([color_fit(name, room.colors) for name in COLORS]) * 2
    color = np.column_stack([(opponent(room.colors) - (0.4, 0, 0)) * 4, fits])
    on_floor = np.exp(-room.bottoms.clip(0) / 0.15)
    return np.column_stack(
        [sizes, heights, on_floor, heading(4 * room.yaws), _optional(heading(room.facings)), _optional(color)]
    )


def room_attributes(room: CanonicalScene, groups: list[np.ndarray]) -> np.ndarray:
    """[N, ROOM_SIZE] its place in the room, among its like in `groups`, and as seen from the viewpoint."""
    among = np.zeros((len(room), 13))
    lightness = np.nan_to_num(opponent(room.colors)[:, 0])
    sizes = room.own_sizes + 0.05
    surface = (sizes * np.roll(sizes, 1, axis=1)).sum(axis=1)
    traits = np.column_stack(
        [np.log([surface, sizes[:, 2], sizes.max(axis=1)]).T * 3, lightness * 6, room.centers[:, 2] * 4]
    )
    for rows in groups:
        if len(rows) > 1:
            members = np.zeros(len(room))
            members[rows] = 1
            offsets = room.centers[rows] - room.centers[rows].mean(axis=0)
            seen, apart = seen_along(offsets, room.group_view_direction(members)), np.linalg.norm(offsets, axis=1)
            spread = np.sqrt((apart**2).mean()) + 0.05
            nearest = np.partition(np.linalg.norm(offsets[:, None] - offsets, axis=-1), 1, axis=1)[:, 1]
            ranks = np.tanh((seen[:, None, 0] - seen[:, 0]) * 10).sum(axis=1) / (len(rows) - 1)
            among[rows] = np.column_stack(
                [
                    seen / spread,
                    ranks,
                    np.abs(ranks) * 2 - 1,
                    apart / spread - 1,
                    np.log(nearest + 0.2) - np.log(nearest + 0.2).mean(),
                    2 * np.tanh(traits[rows] - traits[rows].mean(axis=0)),
                    np.full((len(rows), 2), (1, np.log(min(len(rows), 10)) - 1)),
                ]
            )
    from_viewer = np.full((len(room), 2), np.nan)
    if room.viewer_position is not None:
        view_direction = (
            room.viewer_direction
            if room.viewer_direction is not None
            else room.view_direction_from(room.viewer_position, np.zeros(2))
        )
        from_viewer = seen_along(room.centers[:, :2] - room.viewer_position, view_direction).clip(-12, 12) / 3
    places = [np.exp(-2 * np.sort(room.wall_gaps, axis=1)) * 2 - 1, room.view_directions]
    places += [place_degree(place, room)[:, None] * 3 - 1 for place in ("corner", "center")]
    return np.column_stack([among, *places, _optional(from_viewer)])
