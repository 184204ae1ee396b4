"""Read text and JSON files, with errors that name the file and the row."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from ..errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def open_text(path: PathLike) -> Iterator[TextIO]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _parse(text: str, path: PathLike, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {first_line + error.lineno - 1}: broken JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}, line {first_line}: broken JSON (nested too deeply, or a huge number)") from None


def json_records(path: PathLike) -> Iterator[tuple[str, Any]]:
    """Each record of a JSON or JSON Lines file, with its place. A top-level list is its items. Lines are streamed."""
    with open_text(path) as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        number, line = next(lines, (0, ""))
        if not line:
            raise InputError(f"{path}: the file is empty")
        one_a_line = line.strip().startswith("{") and line.strip().endswith("}")
        first = _parse(line.rstrip() if one_a_line else line + file.read(), path, number)
        if isinstance(first, list):
            yield from ((f"{path}, row {row}", record) for row, record in enumerate(first, 1))
            return
        yield f"{path}, line {number}", first
        for number, line in lines:
            yield f"{path}, line {number}", _parse(line.rstrip(), path, number)
