"""What groups of patches look like, as embeddings of the image-text model."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array
from tqdm.auto import tqdm

from ..language.image_text import BATCH, encode_images, image_tower, pool
from ..scenes.scan import Photo
from .rooms import Room
from .views import MAP_SIZE, Album, Renderer, View

GRID = 14  # tokens across a picture
POOLED_VIEWS = 12  # a group's embedding is the mean over the views that show it largest
VIEWS, MOST_EACH = 96, 4  # in a room, and of one object
USUAL_AREA = 100  # square metres of surface; a larger room gets more views in proportion


def room_size(room: Room) -> float:
    """How many rooms of the usual size it counts as."""
    return max(1.0, room.patches.areas.sum() / USUAL_AREA)


def take_views(room: Room, photos: Sequence[Photo], members: csr_array, boxes: np.ndarray) -> list[View]:
    """Views of the objects with the patches `members` [T, N] and `boxes` [T, 6]. The first get what is left over."""
    album, renderer, views = Album(room, photos), None, []
    each, extra = divmod(int(VIEWS * room_size(room)), max(len(boxes), 1))
    for row, box in enumerate(boxes):
        own, count = members[[row]].toarray()[0], int(np.clip(each + (row < extra), 1, MOST_EACH))
        found = album.views(own, count)
        if not found:
            renderer = renderer or Renderer(room)
            found = renderer.views(own, box, count)
        views += found
    return views


def _covers(view: View, count: int) -> csr_array:
    """[N, GRID * GRID] the share of each token's square that each patch covers."""
    rows, columns = np.nonzero(view.patches >= 0)
    step = MAP_SIZE // GRID
    places = view.patches[rows, columns], rows // step * GRID + columns // step
    return coo_array((np.full(len(rows), 1 / step**2, np.float32), places), (count, GRID * GRID)).tocsr()


def embed_groups(views: Sequence[View], members: csr_array) -> np.ndarray:
    """[G, D] a unit embedding of each group `members` [G, N]; NaN for one that no view shows.

    Each view passes through the encoder once, however many groups it shows.
    """
    sums = np.zeros((members.shape[0], image_tower().config.hidden_size), np.float32)
    if views:
        covers = [_covers(view, members.shape[1]) for view in views]
        weights = np.sqrt(np.array([members @ each.sum(axis=1) for each in covers], np.float32))
        weights *= weights >= np.sort(weights, axis=0)[-min(POOLED_VIEWS, len(views))]
    with tqdm(total=len(views), desc="naming objects", unit=" views", leave=False) as progress:
        for start in range(0, len(views), BATCH):
            for number, tokens in enumerate(
                encode_images([each.image for each in views[start : start + BATCH]]), start
            ):
                rows = np.flatnonzero(weights[number])
                sums[rows] += weights[number, rows, None] * pool(tokens, (members[rows] @ covers[number]).toarray())
                progress.update()
    lengths = np.linalg.norm(sums, axis=1, keepdims=True)
    return sums / np.where(lengths > 0, lengths, np.nan)
