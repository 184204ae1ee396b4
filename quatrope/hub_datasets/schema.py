"""The one typed schema of queries, whichever dataset they come from."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..scenes import Query
from ..utils.files import PathLike
from .sources import read_queries

if TYPE_CHECKING:
    from datasets import Dataset

VIEWPOINT = {"position": ["float64"], "facing": "float64"}
# A type is a name of Arrow's, a list of one type, or a dict of types. "id" is int64, or string if any id is text.
CORE = {"source": "string", "scene_id": "string", "text": "string", "target_ids": ["id"], "target_label": "string"}
COLUMNS: dict[str, Any] = CORE | {
    "anchor_ids": ["id"],
    "relation": "string",
    "distractor_ids": ["id"],
    "viewpoint": VIEWPOINT,
    "easy": "bool",
    "view_dep": "bool",
    "correct_guess": "bool",
    "mentions_target_class": "bool",
    "is_train": "bool",
    "num_tokens": "int32",
    "eval_type": "string",
    "question_id": "string",
    "answers": ["string"],
    "prompt": "string",
    "situation": "string",
    "situation_position": ["float64"],
    "situation_rotation": ["float64"],
    "phrases": [{"start": "int32", "end": "int32", "object_ids": ["id"]}],
}


def query_row(query: Query) -> dict[str, Any]:
    view = query.viewpoint and {"position": list(query.viewpoint.position), "facing": query.viewpoint.facing}
    targets = None if query.target_ids is None else list(query.target_ids)
    own = {"scene_id": query.scene_id, "text": query.text, "target_ids": targets, "anchor_ids": list(query.anchor_ids)}
    return dict(query.extra) | own | {"viewpoint": view}


def typed(rows: Iterable[dict[str, Any]], columns: dict[str, Any], text_ids: bool = False) -> "Dataset":
    """The rows as a dataset with exactly these columns."""
    from datasets import Dataset, Features, List, Value  # slow to import

    def feature(kind: Any) -> Any:
        if isinstance(kind, dict):
            return {name: feature(each) for name, each in kind.items()}
        if isinstance(kind, list):
            return List(feature(kind[0]))
        return Value(kind if kind != "id" else "string" if text_ids else "int64")

    rows = list(rows)
    return Dataset.from_dict({name: [row.get(name) for row in rows] for name in columns}, Features(feature(columns)))


def has_text_ids(rows: Iterable[dict[str, Any]]) -> bool:
    return any(
        isinstance(each, str) for row in rows for name in ("target_ids", "anchor_ids") for each in row.get(name) or ()
    )


def load_queries(source: PathLike, split: str | None = None) -> "Dataset":
    """Load queries as a `datasets.Dataset`, with the same columns whichever dataset they come from.

    Args:
        source: anything that `read_queries` reads.
        split: of a built dataset. By default `test`, else `validation`.

    Returns:
        One row a query, with `COLUMNS`. What the source lacks is None. Ids are integers, or text if any of them is.

    Example:
        >>> import pathlib, quatrope
        >>> _ = pathlib.Path("queries.csv").write_text("scene_id,text,target_id\\nstudy,the red chair,3")
        >>> quatrope.load_queries("queries.csv")[0]["target_ids"]
        [3]
    """
    rows = [query_row(query) for query in read_queries(source, split)]
    return typed(rows, COLUMNS, has_text_ids(rows))
