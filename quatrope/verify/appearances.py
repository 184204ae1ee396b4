"""Match words to the objects' image embeddings."""

import numpy as np
from scipy.special import logsumexp

from ..language.image_text import COSINE_SCALE, ENCODER, catalog_embeddings, embed_name
from ..scenes.scene import Scene
from ..utils.errors import InputError

# Some words lie near every picture of a room, so this share of the room's mean is taken off each embedding.
CENTERING = 0.6


class Appearances:
    """Of the S objects of a scene that have an `appearance`, in their order."""

    def __init__(self, scene: Scene) -> None:
        vectors = [vector for item in scene.objects if (vector := item.appearance_vector()) is not None]
        kinds = np.array(list(catalog_embeddings().values()))
        if scene.appearance_encoder != ENCODER or any(len(vector) != kinds.shape[1] for vector in vectors):
            raise InputError(
                f"scene {scene.scene_id!r}: words need appearances of {kinds.shape[1]} numbers from {ENCODER},"
                f" and its appearance_encoder is {scene.appearance_encoder!r}; correct that, or drop appearance"
            )
        self.vectors = np.array(vectors) - CENTERING * np.sum(vectors, axis=0) / (len(vectors) + 2)
        self.rivals = logsumexp(COSINE_SCALE * self.vectors @ kinds.T, axis=1) - np.log(len(kinds))

    def name_odds(self, name: str) -> np.ndarray:
        """[S] the log of how much more each object looks like such a thing than like a kind in the catalogue."""
        return COSINE_SCALE * self.vectors @ embed_name(name) - self.rivals

    def attribute_cosines(self, attribute: str, name: str) -> np.ndarray:
        """[S] what the attribute adds to each object's cosine with the name, less the mean of that."""
        cosines = self.vectors @ (embed_name(f"{attribute} {name}") - embed_name(name))
        return cosines - cosines.mean()
