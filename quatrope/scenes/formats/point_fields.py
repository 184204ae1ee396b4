"""Named columns of points, as PLY, PCD, LAS, NPY and text files all have them, as a scan."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...utils.errors import InputError
from ..scan import Scan, to_rgb

logger = logging.getLogger(__name__)

# Columns [P], by `field_name`.
Fields = dict[str, np.ndarray]

INSTANCE_FIELDS = ("instance", "instanceid", "instancelabel", "objectid", "inst", "instid")
COLOR_FIELDS = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffusered", "diffusegreen", "diffuseblue"),
    ("rf", "gf", "bf"),
)
# Id 0 means "unassigned" where it spans this share of the scan on every axis, which no floor or wall does.
BACKGROUND_SPAN = 0.8


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Report whatever a library raises on a broken file of this `kind`. None of them has one type for that."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"the {kind} is cut off or damaged ({cause}); copy or export it again") from None


def field_name(name: str) -> str:
    """`scalar_Object_ID` is `objectid`, and `//X` and `x (m)` are `x`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.lower().removeprefix("scalar_"))


def by_name(records: np.ndarray) -> Fields:
    """The columns of a structured array."""
    return {field_name(name): records[name] for name in records.dtype.names or ()}


def points_of(fields: Fields) -> np.ndarray:
    """[P, 3] floats, at the file's precision."""
    if not all(axis in fields and fields[axis].dtype.kind in "iuf" for axis in "xyz"):
        raise InputError(f"the points lack x, y or z; their fields are {', '.join(fields) or 'none'}")
    points = np.column_stack([fields[axis] for axis in "xyz"])
    return points.astype(np.result_type(points, np.float32), copy=False)


def colors_of(fields: Fields) -> np.ndarray | None:
    """[P, 3] uint8, or None where there are no such fields."""
    names = next((names for names in COLOR_FIELDS if set(names) <= set(fields)), None)
    return to_rgb(np.column_stack([fields[name] for name in names]), len(fields[names[0]])) if names else None


def ids_of(fields: Fields) -> np.ndarray | None:
    """The column of object ids [P] as the file has it, or None."""
    return next((fields[name] for name in INSTANCE_FIELDS if name in fields), None)


def object_ids(ids: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """Ids with each of the usual marks for "no object" made -1.

    Args:
        ids: [P] of any type. The marks are a negative number, NaN, the largest value of an unsigned type and, in a
            file that uses none of these, a 0 that is spread over the whole scan.
        points: [P, 3].

    Returns:
        [P] int64, or None where the ids tell nothing apart.
    """
    if ids.dtype.kind == "u":
        unassigned = ids == np.iinfo(ids.dtype).max
    else:  # Text and CloudCompare's float fields keep the mark and lose the type.
        unassigned = ~np.isfinite(ids) | (ids < 0) | np.isin(ids, (2**16 - 1, 2**32 - 1, 2**32))
    if ids.dtype.kind == "f" and (ids[~unassigned] % 1).any():
        raise InputError("the object ids are not whole numbers; fix that field, or remove it")
    numbers = np.where(unassigned, 0, ids).astype(np.int64)
    numbers[unassigned] = -1
    if unassigned.all() or not numbers.any():
        return None
    finite = np.isfinite(points).all(axis=1)
    zeros = points[finite & (numbers == 0)]
    may_be_background = len(zeros) and not unassigned.any()
    if may_be_background and (np.ptp(zeros, axis=0) >= BACKGROUND_SPAN * np.ptp(points[finite], axis=0)).all():
        logger.warning("id 0 is spread over the whole scan, so it is taken to mean no object")
        numbers[numbers == 0] = -1
    return numbers


def scan_from_fields(fields: Fields) -> Scan:
    """A scan from x, y and z, with colours and object ids where there are such fields."""
    points, ids = points_of(fields), ids_of(fields)
    return Scan(points, colors_of(fields), None if ids is None else object_ids(ids, points))
