"""JSON files and values, each told apart as RoomPlan's, ARKitScenes' or any other list of boxes."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ...utils.errors import located
from ...utils.files import json_records
from ..frames import FrameOptions
from ..scene import Scene
from .box_json import is_object, json_drafts, loose_drafts
from .fields.records import Draft, finish
from .oriented import is_arkitscenes, is_roomplan, read_arkitscenes, read_roomplan
from .registry import FOLDER, register_format

BUILT_SCENES = "scenes.jsonl"


def _lists_key(value: Any, key: str, depth: int = 2) -> bool:
    """Whether the first member of any list in `value`, or in such a member, has this key."""
    firsts = [item[0] for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return any(key in first or (depth > 1 and _lists_key(first, key, depth - 1)) for first in firsts)


def _apple_scene(record: Any, name: str, given: FrameOptions) -> Scene | None:
    """Other files have `rooms`, `transform` or `data` too, so each format is told by its elements' keys as well."""
    if not isinstance(record, dict):
        return None
    if is_roomplan(record) and ("coreModel" in record or _lists_key(record, "identifier")):
        return read_roomplan(record, name, given)
    if is_arkitscenes(record) and _lists_key(record, "segments"):
        return read_arkitscenes(record, name, given)
    return None


def json_scenes(
    source: str | None, name: str, records: Iterable[tuple[str, Any]], given: FrameOptions
) -> Iterator[Scene]:
    """The scenes of JSON values, each of which is a scene or else one object. A value in memory has no `source`."""
    drafts: list[Draft] = []
    objects: list[tuple[str, Any]] = []
    for place, record in records:
        with located(place) if source else nullcontext():
            if scene := _apple_scene(record, name, given):
                yield scene
            elif objects or (not drafts and is_object(record)):
                objects.append((place.removeprefix(f"{source}, "), record))
            else:
                drafts += json_drafts(place, name, record, given)
    if objects:
        with located(source) if source else nullcontext():
            drafts += loose_drafts(source or name, name, objects, given)
    yield from finish(source or name, drafts, given)


@register_format("JSON of boxes (also RoomPlan's and ARKitScenes')", ".json", ".jsonl", ".ndjson", "", kind="scenes")
def read_json(path: Path, given: FrameOptions) -> Iterator[Scene]:
    return json_scenes(str(path), path.stem, json_records(path), given)


@register_format("built dataset", FOLDER, kind="scenes", recognizes=lambda path: (path / BUILT_SCENES).exists())
def read_built_dataset(path: Path, given: FrameOptions) -> Iterator[Scene]:
    return read_json(path / BUILT_SCENES, given)
