"""From a sentence about a room to one training example: roughen the room, and keep the objects that matter."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..answers import ID_TOKEN
from ..language.names import BROADER, catalog_match, mentions
from ..processing import Encoded, QuatRoPEProcessor
from ..reading import to_scene
from ..scenes import Query, Scene, Viewpoint
from ..scenes.boxes import aligned_size, turn
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE
from ..scenes.frames import Frame
from ..utils.errors import InputError

MIN_OBJECTS = 10
ASKEW_SHARE = 0.1
REPLY_TOKENS = 3  # a line break, one word or id, and the end
TOKEN_INPUTS = ("input_ids", "attention_mask", "labels", "object_index", "object_roles")


def turned(scene: Scene, viewpoint: Viewpoint | None, angle: float) -> tuple[Scene, Viewpoint | None]:
    """The room turned about z. A box without a yaw stays axis-aligned, and grows to hold what is in it."""
    centers = turn([item.center for item in scene.objects], angle).tolist()
    sizes = aligned_size([item.size for item in scene.objects], angle).tolist()
    objects = [
        replace(
            item,
            center=center,
            size=size if item.yaw is None else item.size,
            yaw=None if item.yaw is None else item.yaw + angle,
            facing=None if item.facing is None else item.facing + angle,
        )
        for item, center, size in zip(scene.objects, centers, sizes, strict=True)
    ]
    if viewpoint is not None:
        position = tuple(turn(scene.frame.points_from_file(viewpoint.position), angle))
        viewpoint = Viewpoint(
            position, None if viewpoint.facing is None else scene.frame.heading_from_file(viewpoint.facing) + angle
        )
    return replace(scene, objects=objects, frame=Frame(), cloud=None), viewpoint


def askew(scene: Scene, queries: Iterable[Query], rng: Random, share: float = ASKEW_SHARE) -> Scene:
    """For a share of rooms, as a scan whose walls do not follow the axes. A room with viewpoints stays as it is."""
    if rng.random() >= share or any(query.viewpoint for query in queries):
        return scene
    return turned(scene, None, rng.uniform(0, math.tau))[0]


def roughened(scene: Scene, rng: Random) -> Scene:
    """Drop optional inputs now and then, so that their absence is learned."""
    changes: dict[str, Any] = {
        name: None for name, chance in (("color", 0.04), ("features", 0.1)) if rng.random() < chance
    }
    objects = []
    for item in scene.objects:
        label = None if item.features and not changes and rng.random() < 0.2 else item.label
        objects.append(replace(item, label=label, **changes) if changes or label != item.label else item)
    return replace(scene, objects=objects)


def needed_ids(query: Query) -> list[Any]:
    """The objects without which the row makes no sense."""
    return [*(query.target_ids or ()), *query.anchor_ids, *query.extra.get("mentioned_ids", ())]


def rows_to_keep(room: CanonicalScene, text: str, needed: list[int], count: int, rng: Random) -> np.ndarray:
    """`needed`, their like, what the sentence names, and then others, in a random order."""
    names = [name for name, _ in mentions(text.lower(), room.labels)]
    needed_labels = {room.labels[row] for row in needed} - set(STRUCTURE)
    fits = np.array([max((catalog_match(name, label) for name in names), default=0) for label in room.labels])
    priority = np.array([rng.random() + 1.5 * (label in needed_labels) for label in room.labels])
    priority += np.where(fits >= BROADER, 1.5, fits)
    priority[needed] = np.inf
    rows = np.argsort(-priority)[: max(count, len(set(needed)))].tolist()
    rng.shuffle(rows)
    return np.array(rows)


def training_example(
    processor: QuatRoPEProcessor, scene: Scene, query: Query, rng: Random | None, max_tokens: int | None
) -> Encoded:
    """One row as the processor's arrays.

    Args:
        processor: the model's.
        scene, query: the row.
        rng: draws the augmentation. The published layouts only shuffle the objects. Without it, nothing is changed.
        max_tokens: objects fill what the sentence leaves of this many tokens, so that batches need no padding.

    Returns:
        An example for `processor.pad`.

    Example:
        >>> processor = quatrope.QuatRoPEProcessor.from_pretrained(quatrope.BUNDLED)
        >>> scene, query = quatrope.read_scene("examples/room.json"), quatrope.Query("room", "the sofa", ("sofa",))
        >>> int(training_example(processor, scene, query, None, None)["labels"].sum())
        1
    """
    is_augmented = processor.settings["layout"] == "question_first"
    room = augmented(scene, query.viewpoint, rng) if rng and is_augmented else CanonicalScene(scene, query.viewpoint)
    return room_example(processor, room, query, rng, max_tokens)


def augmented(scene: Scene, viewpoint: Viewpoint | None, rng: Random) -> CanonicalScene:
    """The room turned, mostly by quarters, and now and then without its optional inputs."""
    angle = rng.uniform(0, math.tau) if rng.random() < 0.08 else rng.randrange(4) * math.pi / 2
    return CanonicalScene(*turned(roughened(scene, rng), viewpoint, angle), settled=False)


def room_example(
    processor: QuatRoPEProcessor,
    room: CanonicalScene,
    query: Query,
    rng: Random | None,
    max_tokens: int | None,
    with_reply: bool = True,
) -> Encoded:
    """`training_example` in a room that is shown as it is. Without a reply, only the selector's head learns from it."""
    scene, is_generative = room.scene, processor.settings["generative"]
    answer = next(iter(query.extra.get("answers") or ()), None) if is_generative else None
    text = processor.question(query.text, query.extra.get("prompt"), is_description=not answer)
    probs = {scene.row(each): prob for each, prob in query.extra.get("target_probs", {}).items() if each in scene}
    keep = None
    if rng is not None and processor.settings["layout"] != "question_first":
        # These layouts have an embedding for each id, which would otherwise learn where in a file a class tends to be.
        keep = np.array(rng.sample(range(len(room)), len(room)))
    elif rng is not None and max_tokens is not None:
        needed = [scene.row(each) for each in needed_ids(query) if each in scene]
        needed += [*map(int, ID_TOKEN.findall(answer or "")), *probs]
        words = (
            len(processor.tokenizer.tokenize(" " + text.lower())) + 1 + REPLY_TOKENS * (is_generative and with_reply)
        )
        keep = rows_to_keep(room, text, needed, max(MIN_OBJECTS, max_tokens - words), rng)
    anchor_ids = [each for each in query.anchor_ids if each in scene]
    example = processor.encode(room, text, query.target_ids or (), anchor_ids, answer, keep)

    name = "target_labels" if is_generative else "labels"
    if name in example:
        soft = np.array([probs.get(row, 0) for row in (range(len(room)) if keep is None else keep)])
        example[name] = (soft / soft.sum() if probs else example[name]).astype(np.float32)
    if is_generative and not with_reply:
        length = np.flatnonzero(example["object_index"] >= 0)[-1] + 1
        example |= {name: example[name][:length] for name in TOKEN_INPUTS}
    return example


@dataclass
class GroundingCollator:
    """Batches rows of queries for `transformers.Trainer`, which needs `remove_unused_columns=False` to pass them on.

    Args:
        processor: the model's.
        scenes: by id, as `read_scenes` gives them. Without them, each row has its own `scene`.
        max_tokens: show only as many objects as fit; those that the sentence is about come first.
        augment: turn each room, and now and then hide its colours; in a published layout, shuffle its objects.

    Returns:
        From a call on a list of rows, the arguments of the model's `forward`, with labels.

    Example:
        >>> collator = quatrope.GroundingCollator(quatrope.QuatRoPEProcessor.from_pretrained(quatrope.BUNDLED))
        >>> collator([{"scene": "examples/room.json", "text": "the sofa", "target_ids": ["sofa"]}])["labels"].shape
        torch.Size([1, 19])
    """

    processor: QuatRoPEProcessor
    scenes: Mapping[str, Scene] | None = None
    max_tokens: int | None = None
    augment: bool = True

    def __call__(self, rows: Sequence[Query | Mapping[str, Any]]) -> dict[str, Tensor]:
        examples = []
        for row in rows:
            query = row if isinstance(row, Query) else Query.from_dict({"scene_id": "scene", **row})
            if "scene" not in query.extra and query.scene_id not in (self.scenes or ()):
                raise InputError(f"unknown scene id {query.scene_id!r}")
            if query.target_ids is None and not query.extra.get("answers"):
                raise InputError(f"the row {query.text!r:.60} has no target_ids, so it cannot be trained on")
            scene = to_scene(query.extra["scene"]) if "scene" in query.extra else (self.scenes or {})[query.scene_id]
            # Seeded from torch, whose state `Trainer` sets and restores.
            rng = Random(int(torch.randint(1 << 62, ()))) if self.augment else None
            examples.append(training_example(self.processor, scene, query, rng, self.max_tokens))
        return dict(self.processor.pad(examples))
