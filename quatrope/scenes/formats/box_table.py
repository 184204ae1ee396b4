"""A table with one box a row."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...utils.errors import InputError, located
from ...utils.files import PathLike
from ..frames import FrameOptions
from ..scene import Scene
from .fields.box_fields import EXPECTED, box_form
from .fields.columns import flatten, header_of
from .fields.records import Conventions, Entry, drafts_of, finish
from .registry import register_format
from .tables import TABLES, table_rows


def has_box(record: Mapping[Any, Any]) -> bool:
    """Whether a row or a JSON object has the fields of a box."""
    return box_form(header_of(tuple(flatten(record)))) is not None


@register_format("CSV or workbook of boxes", *TABLES, ".txt", kind="scenes")
def read_box_table(path: PathLike, given: FrameOptions) -> Iterator[Scene]:
    """The scenes of a delimited text or a workbook."""
    entries = [Entry(place, cells) for place, cells in table_rows(path, has_box, f"columns for {EXPECTED}")]
    with located(path):
        if not entries:
            raise InputError("the table has no objects")
        drafts = drafts_of(str(path), Path(path).stem, entries, Conventions(from_table=True), given)
    return finish(str(path), drafts, given)
