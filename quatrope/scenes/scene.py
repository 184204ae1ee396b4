"""A room as a list of boxes: metres, radians, z up."""

from __future__ import annotations

import base64
import math
import re
import unicodedata
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ..utils.errors import InputError, located
from .frames import Frame

MAX_OBJECTS = 4000
MAX_LABEL_CHARACTERS = 200
MAX_METRES = 1e8

ObjectId = int | str
Vector = tuple[float, ...]


def to_number(value: Any, name: str) -> float:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a number, not {value!r:.40}") from None
    if not math.isfinite(number):
        raise InputError(f"{name} must be finite, not {number}")
    return number


def to_vector(value: Any, name: str, length: int | None = 3) -> Vector:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple) or not value or length not in (None, len(value)):
        raise InputError(f"{name} must be a list of {length or 'some'} numbers, not {value!r:.40}")
    if all(type(number) is float for number in value) and math.isfinite(sum(value)):  # the usual case, and far quicker
        return tuple(value)
    return tuple([to_number(number, name) for number in value])


def _to_features(value: Any, name: str) -> Sequence[float]:
    """Kept as 4-byte floats: a lab's scenes hold hundreds of millions of them."""
    if isinstance(value, array):
        return value
    numbers = (
        value
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "f"
        else to_vector(value, name, None)
    )
    if not len(numbers) or not (np.abs(numbers) < 3e38).all():
        raise InputError(f"{name} must be finite numbers")
    return array("f", np.asarray(numbers, np.float32).tobytes())


def to_label(value: Any, name: str) -> str:
    if not isinstance(value, str) or len(value) > MAX_LABEL_CHARACTERS:
        raise InputError(f"{name} must be text of at most {MAX_LABEL_CHARACTERS} characters: {value!r:.40}")
    return unicodedata.normalize("NFC", value.strip())


def _to_label_scores(value: Any) -> dict[str, float]:
    """The likeliest first. A null, as a table of scenes has for a name that another object has, is left out."""
    if not isinstance(value, Mapping):
        raise InputError(f"label_scores must map names to probabilities, not {value!r:.40}")
    scores = {
        to_label(name, "a name in label_scores"): to_number(score, f"the label score of {name!r:.40}")
        for name, score in value.items()
        if score is not None
    }
    if not all(name and 0 <= score <= 1 for name, score in scores.items()):
        raise InputError("label_scores must map names to probabilities from 0 to 1; divide counts by their sum")
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _to_appearance(value: Any) -> str:
    """An embedding's direction, as signed bytes in base64: a sixth the length of its numbers in JSON."""
    if not isinstance(value, str):
        vector = np.array(_to_features(value, "appearance"))
        value = base64.b64encode((vector * 127 / (np.abs(vector).max() or 1)).round().astype(np.int8)).decode()
    try:
        if not any(base64.b64decode(value, validate=True)):
            raise ValueError
    except ValueError:
        raise InputError("appearance must be a list of numbers, or signed bytes in base64, and not all zero") from None
    return value


def to_id(value: Any, name: str = "id") -> ObjectId:
    if isinstance(value, str) and value.strip():
        return value
    if (isinstance(value, Integral) and not isinstance(value, bool)) or (
        isinstance(value, float) and value.is_integer()
    ):
        return int(value)
    raise InputError(f"{name} must be an integer or a non-empty string, not {value!r:.40}")


def to_record(value: Any, kind: str, required: Sequence[str]) -> dict[str, Any]:
    """`value` as a dict with lower-case keys and no nulls, checked to hold the `required` keys."""
    if not isinstance(value, Mapping):
        raise InputError(f"{kind} must be an object with {', '.join(required)}, not {value!r:.40}")
    record = {str(key).strip().lower(): item for key, item in value.items() if item is not None}
    if missing := [key for key in required if key not in record]:
        raise InputError(f"{kind} lacks {', '.join(missing)}")
    return record


@dataclass(frozen=True)
class SceneObject:
    """One box. `size` is its full extent along its own axes, which `yaw` turns about z.

    `facing` is the heading of its front. `color` is RGB from 0 to 255. `features` describes it in place of, or
    beside, its label. `image_features` and `edge_features` (the vectors of its nearest neighbours, end to end) are
    read by the Chat-Scene and 3DGraphLLM layouts only.

    `score` is a detector's confidence that this is an object. Where the label is a guess, `label_scores` has the
    probability of each name, and the likeliest stands in for a missing label. `appearance` is an image embedding.
    `region` is the room or zone that it is in.
    """

    id: ObjectId
    center: Vector
    size: Vector
    label: str | None = None
    color: Vector | None = None
    yaw: float | None = None
    facing: float | None = None
    score: float | None = None
    features: Sequence[float] | None = None
    image_features: Sequence[float] | None = None
    edge_features: Sequence[float] | None = None
    label_scores: Mapping[str, float] | None = field(default=None, hash=False)
    appearance: str | None = field(default=None, repr=False)
    region: str | None = None

    def __post_init__(self) -> None:
        clean: dict[str, Any] = {
            "id": to_id(self.id),
            "center": to_vector(self.center, "center"),
            "size": to_vector(self.size, "size"),
        }
        if min(clean["size"]) < 0:
            raise InputError(f"size must not be negative, but is {list(clean['size'])}")
        if max(map(abs, clean["center"] + clean["size"])) > MAX_METRES:
            raise InputError(f"center and size must lie within {MAX_METRES:g} m")
        for name in ("label", "region"):
            if getattr(self, name) is not None:
                clean[name] = to_label(getattr(self, name), name) or None
        if self.label_scores is not None:
            clean["label_scores"] = _to_label_scores(self.label_scores) or None
            clean["label"] = clean.get("label") or next(iter(clean["label_scores"] or ()), None)
        if self.appearance is not None:
            clean["appearance"] = _to_appearance(self.appearance)
        if self.color is not None:
            clean["color"] = to_vector(self.color, "color")
            if min(clean["color"]) < 0 or max(clean["color"]) > 255:
                raise InputError(f"color must run from 0 to 255, but is {list(clean['color'])}")
        for name in ("yaw", "facing", "score"):
            if getattr(self, name) is not None:
                clean[name] = to_number(getattr(self, name), name)
        for name in ("features", "image_features", "edge_features"):
            if getattr(self, name) is not None:
                clean[name] = _to_features(getattr(self, name), name)
        self.__dict__.update(clean)

    @classmethod
    def from_dict(cls, value: Any) -> SceneObject:
        if type(value) is dict and OBJECT_FIELDS >= value.keys() >= {"id", "center", "size"}:  # nothing to tidy
            return cls(**value)
        record = to_record(value, "an object", ("id", "center", "size"))
        return cls(**{name: item for name, item in record.items() if name in OBJECT_FIELDS})

    def appearance_vector(self) -> np.ndarray | None:
        """`appearance` as a unit vector."""
        if self.appearance is None:
            return None
        vector = np.frombuffer(base64.b64decode(self.appearance), np.int8).astype(np.float32)
        return vector / np.linalg.norm(vector)

    def to_dict(self) -> dict[str, Any]:
        record = {"id": self.id, "label": self.label} | vars(self)
        return {
            key: list(item) if isinstance(item, tuple | array) else item
            for key, item in record.items()
            if item is not None
        }


OBJECT_FIELDS = frozenset(item.name for item in fields(SceneObject))


@dataclass(frozen=True)
class Cloud:
    """Points [P, 3] in metres, with RGB colours [P, 3] from 0 to 255 where the scan has them."""

    points: np.ndarray
    colors: np.ndarray | None = None


@dataclass(frozen=True)
class Scene:
    """A room. `frame` leads back to the axes and units of the file that it came from; `cloud` is for the picture.

    `appearance_encoder` names the model that made the objects' `appearance`. With `keeps_frame`, as a scan's scene has,
    `to_dict` holds the frame too, so that the saved scene answers in the scan's own axes and units.
    """

    scene_id: str
    objects: Sequence[SceneObject]
    frame: Frame = field(default_factory=Frame)
    cloud: Cloud | None = field(default=None, compare=False, repr=False)
    appearance_encoder: str | None = None
    keeps_frame: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        check_object_count(len(self.objects))
        self.__dict__["objects"] = tuple(self.objects)
        if len(self._rows) < len(self.objects):
            repeated = next(item.id for row, item in enumerate(self.objects) if self._rows[str(item.id)] != row)
            raise InputError(f"the id {repeated!r} is repeated; ids must be unique within a scene")

    @cached_property
    def _rows(self) -> dict[str, int]:
        # Keyed by text, since datasets write the same id as 3 and as "3".
        return {str(item.id): row for row, item in enumerate(self.objects)}

    def __contains__(self, object_id: ObjectId) -> bool:
        return str(object_id) in self._rows

    def row(self, object_id: ObjectId) -> int:
        """Where the object with this id stands in `objects`."""
        if object_id not in self:
            raise InputError(f"scene {self.scene_id!r} has no object with the id {object_id!r}")
        return self._rows[str(object_id)]

    @classmethod
    def from_dict(cls, value: Any, default_id: str = "scene") -> Scene:
        record = to_record(value, "a scene", ("objects",))
        if not isinstance(record["objects"], list | tuple):
            raise InputError("objects must be a list")
        check_object_count(len(record["objects"]))
        objects = []
        for number, item in enumerate(record["objects"], 1):
            try:
                objects.append(SceneObject.from_dict(item))
            except InputError:  # entering `located` for every object would take a tenth of the time of reading
                with located(f"object {number}"):
                    raise
        scene_id = str(to_id(record.get("scene_id", default_id), "scene_id")).strip()
        encoder = to_label(record.get("appearance_encoder", ""), "appearance_encoder")
        frame = Frame.from_dict(record["scan_frame"]) if "scan_frame" in record else None
        return cls(scene_id, objects, frame or Frame(), None, encoder or None, keeps_frame=frame is not None)

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"scene_id": self.scene_id}
        if self.appearance_encoder:
            record["appearance_encoder"] = self.appearance_encoder
        if self.keeps_frame and self.frame != Frame():
            record["scan_frame"] = self.frame.to_dict()
        return record | {"objects": [item.to_dict() for item in self.objects]}


def check_object_count(count: int) -> None:
    if count == 0:
        raise InputError("the scene has no objects")
    if count > MAX_OBJECTS:
        raise InputError(f"the scene has {count:,} objects, and the limit is {MAX_OBJECTS:,}; split it into rooms")


def room_of(scene_id: str) -> str:
    """The room that a scan shows. ScanNet scans a room several times, as `scene0012_00`, `scene0012_01` and so on."""
    return re.sub(r"^(scene\d{4})_\d\d$", r"\1", scene_id)


def object_vectors(scene: Scene, name: str, size: int, required: bool) -> tuple[np.ndarray, np.ndarray]:
    """[N, size] one of the objects' vectors, and [N] which objects have it."""
    vectors, known = np.zeros((len(scene.objects), size), np.float32), np.zeros(len(scene.objects), bool)
    for row, item in enumerate(scene.objects):
        vector = getattr(item, name)
        if vector is None and not required:
            continue
        if vector is None or len(vector) != size:
            has = "none" if vector is None else len(vector)
            raise InputError(
                f"scene {scene.scene_id!r}, object {item.id!r}: the model needs {size} {name}, and it has {has}"
            )
        vectors[row], known[row] = vector, True
    return vectors, known
