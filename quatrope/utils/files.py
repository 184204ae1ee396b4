"""Read text and JSON files, with errors that name the file and the row."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from bs4.dammit import UnicodeDammit

from .errors import InputError

PathLike = str | os.PathLike[str]

# A blank line, a comment, or the fence of a block that was copied from a page.
_SKIPPED = re.compile(r"\s*($|//|```)")


def _decoded(data: bytes) -> str:
    # A byte-order mark decides; without one, whatever is valid UTF-8 is taken as such, which statistics cannot promise.
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


@contextmanager
def open_text(path: PathLike) -> Iterator[TextIO]:
    """The text of a file or a pipe, in UTF-8, in UTF-16 with its mark, or in Windows-1252."""
    try:
        with open(path, "rb") as file:
            data = _decoded(file.read()).encode()  # a `StringIO` would take four bytes a character
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with io.TextIOWrapper(io.BytesIO(data), encoding="utf-8") as text:
        yield text


def _parse(text: str, path: PathLike, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {first_line + error.lineno - 1}: broken JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}, line {first_line}: broken JSON (nested too deeply, or a huge number)") from None


def json_records(path: PathLike) -> Iterator[tuple[str, Any]]:
    """Each record of a JSON or JSON Lines file, with its place. A top-level list is its items."""
    with open_text(path) as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if not _SKIPPED.match(line))
        number, line = next(lines, (0, ""))
        if not line:
            raise InputError(f"{path}: the file is empty")
        if not line.lstrip().startswith(("{", "[")):
            raise InputError(f"{path}, line {number}: broken JSON (it must begin with {{ or [); save it as UTF-8 JSON")
        one_a_line = line.strip().startswith("{") and line.strip().endswith("}")
        first = _parse(line.rstrip() if one_a_line else line + file.read().rstrip().removesuffix("```"), path, number)
        if isinstance(first, list):
            yield from ((f"{path}, row {row}", record) for row, record in enumerate(first, 1))
            return
        yield f"{path}, line {number}", first
        for number, line in lines:
            yield f"{path}, line {number}", _parse(line.rstrip(), path, number)
