"""The subsets of rows that papers report apart: ScanRefer's unique and multiple, and ReferIt3D's test rows."""

import re
from collections import Counter
from collections.abc import Sequence

from ..hub_datasets.sources import is_view_dependent
from ..scenes import Query

# ScanRefer keeps 17 of the NYU40 classes and pools the rest. These are the raw labels that ScanNet v2 files under each.
# They are matched as written, since a plural can change the class: "cabinet door" and "cabinet doors" differ.
_RAW_LABELS = {
    "bathtub": "bathtub",
    "bed": "air mattress, bed, loft bed, mattress, sofa bed",
    "bookshelf": "bookshelf, bookshelves",
    "cabinet": "bathroom cabinet, bathroom vanity, cabinet, cabinet doors, cabinets, file cabinet, file cabinets,"
    " kitchen cabinet, kitchen cabinets, media center, open kitchen cabinet, trash cabinet",
    "chair": "armchair, chair, folded chair, folded chairs, massage chair, office chair, recliner chair, rocking chair,"
    " sofa chair, stack of chairs, stack of folded chairs",
    "counter": "bathroom counter, counter, kitchen counter",
    "curtain": "curtain, curtains",
    "desk": "desk",
    "door": "bathroom stall door, cabinet door, closet door, closet doorframe, closet doors, door, doorframe, doors,"
    " glass doors, mirror doors, shower door, sliding door",
    "picture": "painting, picture, pictures, poster",
    "refrigerator": "cooler, mini fridge, refrigerator",
    "shower curtain": "shower curtain",
    "sink": "sink",
    "sofa": "couch, sofa",
    "table": "air hockey table, coffee table, dining table, end table, folded table, round table, side table, table",
    "toilet": "toilet, urinal",
    "window": "window",
}
_CLASSES = {label: name for name, labels in _RAW_LABELS.items() for label in labels.split(", ")}
REFERIT3D_MAX_TOKENS = 24


def scanrefer_class(label: str) -> str:
    """Map a raw ScanNet label to one of ScanRefer's 18 classes.

    Args:
        label: the label, with spaces or underscores.

    Returns:
        One of 17 NYU40 classes, or `others`.

    Example:
        >>> from quatrope.metrics.subsets import scanrefer_class
        >>> scanrefer_class("office_chair"), scanrefer_class("lamp")
        ('chair', 'others')
    """
    return _CLASSES.get(label.lower().replace("_", " ").strip(), "others")


def scanrefer_multiple(targets: Sequence[tuple[str, object, str]]) -> list[bool]:
    """Sort ScanRefer's rows into unique and multiple.

    Args:
        targets: each row's scene id, object id and raw label. Only the objects that are described count, so pass all
            the rows of a room.

    Returns:
        For each row, whether another described object in its room has the same one of the 18 classes.

    Example:
        >>> from quatrope.metrics.subsets import scanrefer_multiple
        >>> scanrefer_multiple([("a", 1, "chair"), ("a", 2, "armchair"), ("a", 3, "desk"), ("a", 3, "desk")])
        [True, True, False, False]
    """
    classes = {(scene_id, str(object_id)): scanrefer_class(label) for scene_id, object_id, label in targets}
    counts = Counter((scene_id, name) for (scene_id, _), name in classes.items())
    return [counts[scene_id, classes[scene_id, str(object_id)]] > 1 for scene_id, object_id, _ in targets]


def is_scanrefer(query: Query) -> bool:
    """Tell whether a row is to be scored as ScanRefer's.

    Args:
        query: the row. Chat-Scene's and converted rows do not name their dataset, and are told by their fields.

    Returns:
        Whether it has one target and is either from ScanRefer's own file, or about a ScanNet scan with no field of
        another benchmark.

    Example:
        >>> from quatrope import Query
        >>> from quatrope.metrics.subsets import is_scanrefer
        >>> is_scanrefer(Query("scene0011_00", "a tall door", (3,), extra={"target_label": "door"}))
        True
    """
    source = query.extra.get("source")
    if len(query.target_ids or ()) != 1:
        return False
    return source == "scanrefer" or (
        (source == "chat_scene" or (source is None and "target_label" in query.extra))
        and re.fullmatch(r"scene\d{4}_\d\d", query.scene_id) is not None
        and query.extra.keys().isdisjoint(("distractor_ids", "easy", "relation", "eval_type", "question_id"))
    )


def _is_referit3d_test(query: Query) -> bool:
    extra = query.extra
    # ReferIt3D's tokens are spell-checked, so the sentence's words only stand in for them.
    length = extra.get("num_tokens", len(re.findall(r"[^\W_]+", query.text)))
    return bool(extra.get("mentions_target_class")) and not extra.get("is_train") and length <= REFERIT3D_MAX_TOKENS


def subsets_of(query: Query) -> list[str]:
    """Name the breakdowns that a row belongs to by its own fields.

    Args:
        query: the row.

    Returns:
        The names, as docs/datasets.md defines them.

    Example:
        >>> from quatrope import Query
        >>> from quatrope.metrics.subsets import subsets_of
        >>> subsets_of(Query("room", "the chair on the left", extra={"easy": False}))
        ['hard', 'view_dependent']
    """
    extra, columns = query.extra, []
    if "easy" in extra or "distractor_ids" in extra:
        columns.append("easy" if extra.get("easy", len(extra.get("distractor_ids", ())) <= 1) else "hard")
    columns.append("view_dependent" if extra.get("view_dep", is_view_dependent(query.text)) else "view_independent")
    names = [*columns, *(f"{name}={extra[name]}" for name in ("relation", "eval_type") if name in extra)]
    if extra.get("correct_guess"):
        names.append("correct_guess")
    if _is_referit3d_test(query):
        for guess in ("any_guess", "correct_guess") if extra.get("correct_guess") else ("any_guess",):
            names += [f"referit3d_test_{guess}", *(f"referit3d_test_{guess}/{column}" for column in columns)]
    return names
