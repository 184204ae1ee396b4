"""A sentence about a scene, and what is known of its answer."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..utils.errors import InputError
from .scene import ObjectId, Vector, to_id, to_number, to_record, to_vector

MAX_TEXT_CHARACTERS = 1000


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
    """Where the speaker stands, in the frame of the scene's file, and which way they look (radians)."""

    position: Vector
    facing: float | None = None

    @classmethod
    def of(cls, value: Any) -> Viewpoint | None:
        if value is None:
            return None
        record = to_record(vars(value) if isinstance(value, cls) else value, "a viewpoint", ("position",))
        facing = to_number(record["facing"], "the viewpoint's facing") if "facing" in record else None
        return cls(to_vector(record["position"], "the viewpoint's position"), facing)


@dataclass(frozen=True)
class Query:
    """`target_ids` is None where the answer is unknown, and empty where nothing fits. `extra` holds any other keys."""

    scene_id: str
    text: str
    target_ids: tuple[ObjectId, ...] | None = None
    anchor_ids: tuple[ObjectId, ...] = ()
    viewpoint: Viewpoint | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, value: Any) -> Query:
        record = to_record(value, "a query", ("scene_id", "text"))
        return cls(
            scene_id=str(to_id(record.pop("scene_id"), "scene_id")).strip(),
            text=check_text(record.pop("text")),
            target_ids=_ids(record.pop("target_ids"), "target_ids") if "target_ids" in record else None,
            anchor_ids=_ids(record.pop("anchor_ids", []), "anchor_ids"),
            viewpoint=Viewpoint.of(record.pop("viewpoint", None)),
            extra=record,
        )


def _ids(value: Any, name: str) -> tuple[ObjectId, ...]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{name} must be a list of ids, not {value!r:.40}")
    return tuple(to_id(item, name) for item in value)
