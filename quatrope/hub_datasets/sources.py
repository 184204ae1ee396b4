"""Queries from our JSON Lines, from each published dataset's own files, and from built datasets.

A file's kind is told from its fields. Every reader gives rows of the one schema in `schema.py`.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Strict

from ..scenes import Query, Scene
from ..scenes.formats.fields.cells import are_degrees, cell_id, is_blank, unpacked
from ..scenes.formats.fields.columns import Columns, column_name, list_names
from ..scenes.formats.tables import TABLES, table_rows
from ..scenes.validation import Integer, ObjectId, converter, to_id, to_number, to_record
from ..utils.errors import InputError, located
from ..utils.files import PathLike, json_records

Row = dict[str, Any]
Placed = Iterator[tuple[str, Any]]

VIEW_WORDS = frozenset("front behind back right left facing leftmost rightmost looking across".split())
EXPECTED = (
    "queries (scene_id, text), or a file of ScanRefer, Nr3D, Sr3D, Multi3DRefer, ScanQA, SQA3D,"
    " grounded scene captions, ASR or Chat-Scene annotations"
)
# Other names for our own fields, the likeliest first.
ALIASES = {
    "scene_id": ("scene_id", "scan_id", "scene", "scan", "scene_name", "room_id", "room"),
    "text": (
        "text", "utterance", "description", "sentence", "query", "expression", "referring_expression", "instruction",
        "phrase", "question", "prompt", "caption",
    ),
    "target_ids": ("target_ids", "target_id", "object_ids", "object_id", "obj_ids", "obj_id"),
    "anchor_ids": ("anchor_ids", "anchor_id"),
}  # fmt: skip
_ALIASED = frozenset(alias for aliases in ALIASES.values() for alias in aliases)
# In JSON these often hold a label and not an id, so they are aliases in a table only.
_SHORT_COLUMNS = {"target": "target_ids", "targets": "target_ids", "anchor": "anchor_ids", "anchors": "anchor_ids"}
_TRUTHS = {"true": True, "false": False}
# In a table, these columns hold text, whatever it looks like.
_TEXT_COLUMNS = frozenset((*ALIASES["scene_id"], *ALIASES["text"], "question_id", "situation", "stimulus_id"))

# A table writes a list as a Python literal, and a missing truth value as `None`.
_LITERAL = BeforeValidator(lambda value: unpacked(value) if isinstance(value, str) else value)
_NONE = BeforeValidator(lambda value: None if str(value).lower() == "none" else value)
_integer = converter(Integer)
_integers = converter(Annotated[list[Integer], Strict(), _LITERAL, "a list of integers"])
_list = converter(Annotated[list[Any], Strict(), _LITERAL, "a list"])
_boolean = converter(Annotated[bool | None, _NONE, "True or False"])


def _id(value: Any, name: str) -> ObjectId:
    return to_id(cell_id(value.strip()) if isinstance(value, str) else value, name)


def _ids(value: Any, name: str) -> list[ObjectId]:
    """One id, a list of them, or a cell such as `3; 5` or `[chair-1, chair-2]`. `none` is no object."""
    if isinstance(value, str):
        # A bar divides numbers only, since AI2-THOR's ids hold bars.
        divider = r"[,;|\s]" if re.fullmatch(r"[\d,;|\s\[\]()]*", value) else "[,;]"
        value = unpacked(value)
        if isinstance(value, str):
            parts = [] if is_blank(value) else re.split(divider, re.sub(r"^[(\[](.*)[)\]]$", r"\1", value))
            value = [part for part in parts if part.strip()]
    return [_id(each, name) for each in (value if isinstance(value, list | tuple) else [value])]


def _referit(record: Row) -> Row:
    """Nr3D and Sr3D. `stimulus_id` is scan-label-count-target-distractors, and a label may hold a hyphen."""
    row = {
        "source": "sr3d" if "reference_type" in record or "anchor_ids" in record else "nr3d",
        "scene_id": record["scan_id"],
        "text": record["utterance"],
        "target_ids": _ids(record["target_id"], "target_id"),
        "target_label": record.get("instance_type"),
        "relation": record.get("reference_type"),
        "view_dep": is_view_dependent(str(record["utterance"])),
    }
    if stimulus := re.fullmatch(r"[^-]+-.+?-(\d+)-\d+((?:-\d+)*)", str(record.get("stimulus_id", ""))):
        row |= {"easy": int(stimulus[1]) <= 2, "distractor_ids": [int(each) for each in stimulus[2].split("-")[1:]]}
    if "anchor_ids" in record:
        row["anchor_ids"] = _ids(record["anchor_ids"], "anchor_ids")
    if isinstance(tokens := unpacked(str(record.get("tokens", ""))), list):
        row["num_tokens"] = len(tokens)
    return row | {
        name: _boolean(record.get(name), name) for name in ("correct_guess", "mentions_target_class", "is_train")
    }


def _scanrefer(record: Row) -> Row:
    return {
        "source": "scanrefer",
        "text": record["description"],
        "target_ids": _ids(record["object_id"], "object_id"),
        "target_label": _label(record),
    }


def _label(record: Row) -> str | None:
    return str(record["object_name"]).replace("_", " ") if "object_name" in record else None


def _multi3drefer(record: Row) -> Row:
    targets = _ids(record["object_ids"], "object_ids")
    return {
        "source": "multi3drefer",
        "text": record["description"],
        "target_ids": targets,
        "target_label": _label(record),
        "eval_type": record.get("eval_type"),
    }


def _captions(record: Row) -> Row:
    text, spans, ids = (
        record["description"],
        _list(record["all_phrases_positions"], "all_phrases_positions"),
        _list(record["object_ids"], "object_ids"),
    )
    if len(spans) != len(ids):
        raise InputError(f"there are {len(spans)} phrase positions, and {len(ids)} lists of object_ids")
    phrases = []
    for span, objects in zip(spans, ids, strict=True):
        span = _integers(span, "a phrase's position")
        if len(span) != 2 or not 0 <= span[0] < span[1] <= len(str(text)):
            raise InputError(f"the phrase position {span} does not lie within the description")
        phrases.append({"start": span[0], "end": span[1], "object_ids": _integers(objects, "object_ids")})
    return {"source": "scene_captions", "text": text, "phrases": phrases}


def _scanqa(record: Row) -> Row:
    row = {"source": "scanqa", "text": record["question"], "question_id": str(record["question_id"])}
    if "object_ids" in record:
        row["target_ids"] = _integers(record["object_ids"], "object_ids")
        row["target_label"] = next(iter(_list(record.get("object_names", []), "object_names")), None)
    return row | (
        {"answers": [str(each) for each in _list(record["answers"], "answers")]} if "answers" in record else {}
    )


def _sqa3d(record: Row) -> Row:
    """The pose is kept as published. It is not a viewpoint, since its frame is the unaligned mesh's."""
    position, rotation = (
        to_record(record["position"], "position", "xyz"),
        to_record(record["rotation"], "rotation", ("_x", "_y", "_z", "_w")),
    )
    return {
        "source": "sqa3d",
        "text": f"{record['situation']} {record['question']}",
        "question_id": str(_integer(record["question_id"], "question_id")),
        "answers": [
            str(to_record(each, "an answer", ("answer",))["answer"]) for each in _list(record["answers"], "answers")
        ],
        "situation": record["situation"],
        "situation_position": [to_number(position[axis], "position") for axis in "xyz"],
        "situation_rotation": [to_number(rotation[f"_{axis}"], "rotation") for axis in "xyzw"],
    }


def _prompted(record: Row) -> Row:
    """Chat-Scene's annotations, of which ASR's file is one: its sentence stands in quotes within the prompt."""
    answers = [record["caption"]] if "caption" in record else _list(record.get("ref_captions", []), "ref_captions")
    row = {
        "source": "chat_scene",
        "text": record["prompt"],
        "prompt": record["prompt"],
        "answers": [str(each) for each in answers] or None,
    }
    quoted = re.search(r'["\u201c](.+)["\u201d]', str(record["prompt"]), re.DOTALL)
    if "eval_type" in record and all(isinstance(each, int) for each in answers) and "ref_captions" in record:
        # Multi3DRefer's validation rows: `obj_id` is a dummy, and the references are the targets themselves.
        text = quoted[1] if quoted else record["prompt"]
        return row | {"text": text, "target_ids": answers, "answers": None, "eval_type": record["eval_type"]}
    if quoted and re.fullmatch(r"(Yes\W*)?(<OBJ\d+>(\W|and)*)+", str(record.get("caption"))):
        # A training row's reply names its targets, of which `obj_id` is one at most.
        row |= {"text": quoted[1], "target_ids": [int(each) for each in re.findall(r"\d+", record["caption"])]}
    elif quoted and "obj_id" in record and all(re.fullmatch(r"<OBJ\d+>\.?", str(each)) for each in answers):
        row |= {"text": quoted[1], "target_ids": [_integer(record["obj_id"], "obj_id")]}
        row["source"] = (
            "asr" if "ref_captions" in record and quoted[1].lower().startswith("the object") else "chat_scene"
        )
    return row


def _own(record: Row) -> Row:
    """Our own fields, under any of their `ALIASES`."""
    row = dict(record)
    for name, aliases in ALIASES.items():
        # An inline `scene` is the room itself, and beside a `scene_id` or a `text` the other names are mere extras.
        alias = next((each for each in aliases if each in row and not isinstance(row[each], Mapping)), None)
        if alias and (alias != name or not isinstance(row[name], list)):
            row[name] = _ids(row.pop(alias), alias) if name.endswith("_ids") else row.pop(alias)
    return row


# The fields that mark each kind of row, the most particular first.
_KINDS: list[tuple[tuple[str, ...], Callable[[Row], Row]]] = [
    (("scene_id", "text"), _own),
    (("scan_id", "utterance", "target_id"), _referit),
    (("scene_id", "description", "all_phrases_positions", "object_ids"), _captions),
    (("scene_id", "description", "object_ids"), _multi3drefer),
    (("scene_id", "description", "object_id"), _scanrefer),
    (("scene_id", "situation", "question", "question_id", "answers", "position", "rotation"), _sqa3d),
    (("scene_id", "question", "question_id"), _scanqa),
    (("scene_id", "prompt"), _prompted),
]


@lru_cache(maxsize=256)
def _field_name(key: str) -> str:
    """`sceneId` and `Scene ID` are `scene_id`. A key that is none of our fields keeps its spelling."""
    return column_name(key) if column_name(key) in _ALIASED else key


def _kind_of(fields: Iterable[str]) -> tuple[tuple[str, ...], Callable[[Row], Row]] | None:
    """The fields that a row of this file needs, and its reader."""
    names = set(fields)
    kind = next((each for each in _KINDS if names >= set(each[0])), None)
    if kind and (kind[1] in (_own, _referit) or names.isdisjoint(("target_ids", "target_id"))):
        return kind
    return ((), _own) if all(names.intersection(ALIASES[name]) for name in ("scene_id", "text")) else None


def _table_row(cells: Row) -> Row:
    """A table's row as the JSON object that it stands for."""
    row: Row = {
        name: cell if name in _TEXT_COLUMNS or not isinstance(cell, str) else _TRUTHS.get(cell.lower(), unpacked(cell))
        for name, cell in cells.items()
    }
    for short, name in _SHORT_COLUMNS.items():
        if short in row and row.keys().isdisjoint(ALIASES[name]):
            row[name] = row.pop(short)
    view = {name: row.pop(name) for name in list(row) if name.startswith("viewpoint")}
    if any(cell is not None for cell in view.values()):
        columns = Columns([("the viewpoint", view)])
        position = columns.filled("viewpoint[] viewpointposition[]")
        if not position:
            raise InputError(f"a viewpoint needs viewpoint_x, viewpoint_y and viewpoint_z, not {list_names(view)}")
        row["viewpoint"] = {"position": columns.numbers(position[0].names, required=True)[0][0].tolist()}
        for match in columns.filled("viewpointfacing"):
            angle, unit = (each.item() for each in columns.numbers(match.names))
            row["viewpoint"]["facing"] = math.radians(angle) if unit == "deg" or are_degrees([angle]) else angle
    return row


def is_view_dependent(text: str) -> bool:
    """ReferIt3D's definition."""
    return not VIEW_WORDS.isdisjoint(re.findall(r"[a-z]+", text.lower()))


def _joined_sqa3d(path: Path, document: Row) -> Placed:
    """SQA3D comes as two files. Either may be named, and the other must lie beside it."""
    own, other = ("questions", "sqa_annotations") if "questions" in document else ("sqa_annotations", "questions")
    partner = path.with_name(path.name.replace(own, other))
    if partner == path or not partner.exists():
        raise InputError(f"{path}: SQA3D needs both its questions file and its sqa_annotations file, side by side")
    with located(partner):
        both = to_record(
            document | to_record(next(json_records(partner))[1], "the file", ()), "SQA3D", ("questions", "annotations")
        )
        notes = {
            str(to_record(each, "an annotation", ("question_id",))["question_id"]): each
            for each in _list(both["annotations"], "annotations")
        }
    for number, question in enumerate(_list(both["questions"], "questions"), 1):
        place = f"{path}, question {number}"
        with located(place):
            key = str(to_record(question, "a question", ("question_id",))["question_id"])
            if key not in notes:
                raise InputError(f"no annotation has the question_id {key}")
        yield place, notes[key] | question


def _built(source: str, split: str | None, prefer: str) -> Placed:
    from datasets import load_dataset  # slow to import

    splits = load_dataset(source, streaming=True)
    name = split or next((each for each in (prefer, "validation") if each in splits), next(iter(splits)))
    if name not in splits:
        raise InputError(f"{source} has no split {name!r}, only {', '.join(splits)}")
    return ((f"{source}, {name} row {number}", row) for number, row in enumerate(splits[name], 1))


def _records(source: PathLike, split: str | None, prefer: str) -> Placed:
    path = Path(source)
    suffix = path.suffix.lower()
    if path.is_dir() and not (path / "README.md").exists():
        raise InputError(f"{path} is a folder, but not a built dataset: it has no README.md")
    is_hub_id = (
        re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(source))
        and not path.parent.exists()
        and suffix not in (".json", ".jsonl", *TABLES)
    )
    if path.is_dir() or is_hub_id:
        yield from _built(str(path.resolve()) if path.is_dir() else str(source), split, prefer)
    elif suffix in TABLES:
        expected = "the columns scene_id, text and target_ids, or Nr3D's or Sr3D's: scan_id, target_id, utterance"
        for place, cells in table_rows(path, lambda row: _kind_of(row) is not None, expected):
            with located(f"{path}, {place}"):
                row = _table_row(cells)
            yield f"{path}, {place}", row
    else:
        for place, record in json_records(path):
            if isinstance(record, dict) and {"questions", "annotations"} & set(record) and "text" not in record:
                yield from _joined_sqa3d(path, record)
            else:
                yield place, record


def placed_queries(source: PathLike, split: str | None = None, prefer: str = "test") -> Iterator[tuple[str, Query]]:
    """`read_queries`, with each row's place. The first row settles the file's kind."""
    kind = None
    for place, record in _records(source, split, prefer):
        with located(place):
            if isinstance(record, Mapping):
                record = {_field_name(key): item for key, item in record.items()}
            if kind is None:
                fields = to_record(record, "a query", ())
                kind = _kind_of(fields)
                if kind is None:
                    nearest = min((set(each[0]) - set(fields) for each in _KINDS), key=len)
                    found = f"found the fields {list_names(fields)}"
                    raise InputError(f"the row lacks {', '.join(sorted(nearest))}: expected {EXPECTED}; {found}")
            record = to_record(record, "the row", kind[0])
            query = Query.from_dict({"scene_id": record.get("scene_id")} | kind[1](record))
        yield place, query
    if kind is None:
        raise InputError(f"{source}: the file has no rows")


def read_queries(source: PathLike, split: str | None = None) -> Iterator[Query]:
    """Stream the queries of a file or a dataset. A file's kind is told from its fields.

    Args:
        source: a JSON, JSON Lines or table file of queries, a published dataset's own file (ScanRefer, Nr3D, Sr3D,
            Multi3DRefer, ScanQA, SQA3D, Chat-Scene), a built dataset's folder, or a Hub id.
        split: of a built dataset. By default `test`, else `validation`.

    Returns:
        The queries, in the file's order.

    Raises:
        InputError: on reaching a bad row. The message names the file and the row.

    Example:
        >>> import pathlib, quatrope
        >>> _ = pathlib.Path("queries.csv").write_text("scene_id,text,target_id\\nstudy,the red chair,3")
        >>> [(query.text, query.target_ids) for query in quatrope.read_queries("queries.csv")]
        [('the red chair', (3,))]
    """
    return (query for _, query in placed_queries(source, split))


@dataclass
class Joiner:
    """Pairs queries with their scenes. A missing room or object is an error, or with `skip` is counted by cause."""

    scenes: Mapping[str, Scene]
    skip: bool = False
    check_objects: bool = True
    skipped: Counter[str] = field(default_factory=Counter)

    def __call__(self, queries: Iterable[tuple[str, Query]]) -> Iterator[tuple[Scene, Query]]:
        for place, query in queries:
            scene = self.scenes.get(query.scene_id)
            if scene is None:
                cause, fault = "room missing", f"unknown scene id {query.scene_id!r}"
            elif self.check_objects and (
                lost := [each for each in (*(query.target_ids or ()), *query.anchor_ids) if each not in scene]
            ):
                cause, fault = "object missing", f"scene {query.scene_id!r} has no object with the id {lost[0]!r}"
            else:
                yield scene, query
                continue
            if not self.skip:
                raise InputError(f"{place}: {fault} (--skip-missing leaves such rows out, and counts them)")
            self.skipped[cause] += 1

    def report(self) -> str:
        return "left out: " + ", ".join(f"{count:,} with the {cause}" for cause, count in self.skipped.items())
