"""A room as a list of boxes: metres, radians, z up."""

from __future__ import annotations

import base64
import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator

from ..utils.errors import InputError, located
from .frames import Frame
from .validation import (
    Id,
    Label,
    Number,
    ObjectId,
    Vector,
    composed,
    fields_converter,
    numbers,
    to_id,
    to_label,
    to_record,
    to_vector,
)

MAX_OBJECTS = 4000
MAX_METRES = 1e8


def _to_features(value: Any) -> Sequence[float]:
    """Kept as 4-byte floats: a lab's scenes hold hundreds of millions of them."""
    if isinstance(value, array):
        return value
    if not (isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "f"):
        value = to_vector(value, "features", None)
    if not len(value) or not (np.abs(value) < 3e38).all():
        raise ValueError
    return array("f", np.asarray(value, np.float32).tobytes())


def _to_appearance(value: Any) -> str:
    """An embedding's direction, as signed bytes in base64: a sixth the length of its numbers in JSON."""
    if not isinstance(value, str):
        vector = np.array(_to_features(value))
        value = base64.b64encode((vector * 127 / (np.abs(vector).max() or 1)).round().astype(np.int8)).decode()
    if not any(base64.b64decode(value, validate=True)):
        raise ValueError
    return value


def _likeliest_first(scores: Mapping[str, float | None]) -> dict[str, float] | None:
    """A null, as a table of scenes has for a name that another object has, is left out."""
    known = [(name, score) for name, score in scores.items() if score is not None]
    return dict(sorted(known, key=lambda item: -item[1])) or None


Position = Annotated[Vector, numbers(3, ge=-MAX_METRES, le=MAX_METRES), f"a list of 3 numbers within {MAX_METRES:g} m"]
Size = Annotated[Vector, numbers(3, ge=0, le=MAX_METRES), f"a list of 3 numbers within {MAX_METRES:g} m"]
Color = Annotated[Vector, numbers(3, ge=0, le=255), "a list of 3 numbers from 0 to 255"]
Features = Annotated[Sequence[float], PlainValidator(_to_features), "a list of finite numbers"]
Appearance = Annotated[
    str, PlainValidator(_to_appearance), "a list of numbers, or signed bytes in base64, and not all zero"
]
LabelScores = Annotated[
    Mapping[Annotated[Label, Field(min_length=1)], Annotated[Number, Field(ge=0, le=1)] | None],
    AfterValidator(_likeliest_first),
    "a map from names to probabilities from 0 to 1 (divide counts by their sum)",
]


@dataclass(frozen=True)
class SceneObject:
    """One box, in metres and radians with z up. Numbers may be given as lists, arrays or tensors.

    Args:
        id: an integer or a string, unique in its scene.
        center: [3] the middle of the box.
        size: [3] its full extent along its own axes.
        label: what it is, as free text.
        color: [3] RGB from 0 to 255.
        yaw: turns the box's axes about z.
        facing: the heading of its front.
        score: a detector's confidence that this is an object.
        features: a vector that describes it in place of, or beside, its label.
        image_features: its 2D features, which only the Chat-Scene and 3DGraphLLM layouts read.
        edge_features: the vectors of the edges to its nearest neighbours, end to end, for the 3DGraphLLM layout.
        label_scores: the probability of each name, where the label is a guess. The likeliest stands in for a missing
            label.
        appearance: an image embedding. It is kept as signed bytes in base64.
        region: the room or zone that it is in.

    Raises:
        InputError: if a value has the wrong type, length or range. The message names the field.

    Example:
        >>> from quatrope import SceneObject
        >>> desk = SceneObject(1, [2, 3, 0.4], [1.5, 0.7, 0.8], label_scores={"table": 0.3, "desk": 0.7})
        >>> desk.label, desk.center
        ('desk', (2.0, 3.0, 0.4))
    """

    id: Id
    center: Position
    size: Size
    label: Label | None = None
    color: Color | None = None
    yaw: Number | None = None
    facing: Number | None = None
    score: Number | None = None
    features: Features | None = None
    image_features: Features | None = None
    edge_features: Features | None = None
    label_scores: LabelScores | None = field(default=None, hash=False)
    appearance: Appearance | None = field(default=None, repr=False)
    region: Label | None = None

    def __post_init__(self) -> None:
        _convert_fields(self)
        if not self.label:
            vars(self)["label"] = next(iter(self.label_scores or ()), None)
        if self.region == "":
            vars(self)["region"] = None

    @classmethod
    def from_dict(cls, value: Any) -> SceneObject:
        """The object that `to_dict` wrote. Keys may be in any case, and other keys are ignored."""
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
        """The fields that are set, as plain values for JSON."""
        record = {"id": self.id, "label": self.label} | vars(self)
        return {
            key: list(item) if isinstance(item, tuple | array) else item
            for key, item in record.items()
            if item is not None
        }


OBJECT_FIELDS = frozenset(item.name for item in fields(SceneObject))
_convert_fields = fields_converter(SceneObject)


@dataclass(frozen=True)
class Cloud:
    """A point cloud in metres with z up, as a `detector` is given it.

    Args:
        points: [P, 3].
        colors: [P, 3] RGB from 0 to 255, where the scan has them.

    Example:
        >>> import numpy as np
        >>> from quatrope import Cloud
        >>> Cloud(np.zeros((100, 3))).points.shape
        (100, 3)
    """

    points: np.ndarray
    colors: np.ndarray | None = None


@dataclass(frozen=True)
class Scene:
    """A room, as boxes in metres with z up.

    Args:
        scene_id: its name, by which queries refer to it. Accents are composed, so that either spelling matches.
        objects: 1 to 4,000, with unique ids.
        frame: leads back to the axes and units of the file that it came from.
        cloud: the points that a picture shows.
        appearance_encoder: the model that made the objects' `appearance`.
        keeps_frame: whether `to_dict` holds the frame too, so that a saved scan answers in its own axes and units.

    Raises:
        InputError: if there are no objects or too many, or an id is repeated.

    Example:
        >>> from quatrope import Scene, SceneObject
        >>> scene = Scene("study", [SceneObject("desk-1", (2, 3, 0.4), (1.5, 0.7, 0.8), "desk")])
        >>> scene.objects[scene.row("desk-1")].label
        'desk'
        >>> Scene.from_dict(scene.to_dict()) == scene
        True
    """

    scene_id: str
    objects: Sequence[SceneObject]
    frame: Frame = field(default_factory=Frame)
    cloud: Cloud | None = field(default=None, compare=False, repr=False)
    appearance_encoder: str | None = None
    keeps_frame: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        check_object_count(len(self.objects))
        vars(self).update(scene_id=composed(str(self.scene_id)), objects=tuple(self.objects))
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
        """The scene that `to_dict` wrote, called `default_id` if it has no id. `read_scene` takes other forms too."""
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
        """Scene JSON, as plain values."""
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
        vector = item.appearance_vector() if name == "appearance" else getattr(item, name)
        if vector is None and not required:
            continue
        if vector is None or len(vector) != size:
            has = "none" if vector is None else len(vector)
            raise InputError(
                f"scene {scene.scene_id!r}, object {item.id!r}: the model needs {size} {name}, and it has {has}"
            )
        vectors[row], known[row] = vector, True
    return vectors, known
