"""A sentence about a scene, and what is known of its answer."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from ..utils.errors import InputError
from .validation import Id, ObjectId, Vector, composed, converter, to_id, to_number, to_record, to_vector

MAX_TEXT_CHARACTERS = 1000

_to_ids = converter(Annotated[tuple[Id, ...], "a list of ids"])


def check_text(text: Any) -> str:
    """The sentence with plain letters and single spaces."""
    if not isinstance(text, str):
        raise InputError(f"the sentence must be text, not {text!r:.40}")
    text = " ".join(unicodedata.normalize("NFKC", text).encode(errors="replace").decode().split())
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"the sentence has {len(text):,} characters, and the limit is {MAX_TEXT_CHARACTERS:,}")
    if not re.search(r"[^\W_]", text):
        raise InputError("the sentence is empty: it has no words")
    return text


@dataclass(frozen=True)
class Viewpoint:
    """Where the speaker stands, which settles what left and right mean.

    Args:
        position: [3] in the axes and units of the scene's file.
        facing: the heading along which they look, in radians.

    Example:
        >>> from quatrope import Viewpoint
        >>> Viewpoint.of({"position": [2, 1, 1.6], "facing": 1.57})
        Viewpoint(position=(2.0, 1.0, 1.6), facing=1.57)
    """

    position: Vector
    facing: float | None = None

    @classmethod
    def of(cls, value: Any) -> Viewpoint | None:
        """A checked viewpoint from a `Viewpoint` or a dict of its fields. None stays None."""
        if value is None:
            return None
        record = to_record(vars(value) if isinstance(value, cls) else value, "a viewpoint", ("position",))
        facing = to_number(record["facing"], "the viewpoint's facing") if "facing" in record else None
        return cls(to_vector(record["position"], "the viewpoint's position"), facing)


@dataclass(frozen=True)
class Query:
    """A sentence about a scene, and what is known of its answer.

    Args:
        scene_id: the scene that it is about.
        text: the sentence.
        target_ids: the objects that it means: None where that is unknown, and empty where nothing fits.
        anchor_ids: the objects that it locates the target by.
        viewpoint: where the speaker stands.
        extra: any other fields of its row.

    Example:
        >>> from quatrope import Query
        >>> query = Query.from_dict({"scene_id": "study", "text": "the red chair", "target_ids": [3], "easy": True})
        >>> query.target_ids, query.extra
        ((3,), {'easy': True})
    """

    scene_id: str
    text: str
    target_ids: tuple[ObjectId, ...] | None = None
    anchor_ids: tuple[ObjectId, ...] = ()
    viewpoint: Viewpoint | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, value: Any) -> Query:
        """A checked query from a dict of its fields. Other keys go to `extra`."""
        record = to_record(value, "a query", ("scene_id", "text"))
        return cls(
            scene_id=composed(str(to_id(record.pop("scene_id"), "scene_id")).strip()),
            text=check_text(record.pop("text")),
            target_ids=_to_ids(record.pop("target_ids"), "target_ids") if "target_ids" in record else None,
            anchor_ids=_to_ids(record.pop("anchor_ids", []), "anchor_ids"),
            viewpoint=Viewpoint.of(record.pop("viewpoint", None)),
            extra=record,
        )
