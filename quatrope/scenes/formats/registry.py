"""The one list of the formats that scenes are read from."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from ...utils.errors import InputError

Kind = Literal["boxes", "points", "scenes"]
Reader = TypeVar("Reader", bound=Callable[..., Any])
FOLDER = "/"


@dataclass(frozen=True)
class Format:
    """A reader, with the arguments of `register_format`."""

    name: str
    suffixes: tuple[str, ...]
    kind: Kind
    read: Callable[..., Any]
    recognizes: Callable[[Path], bool] | None
    linked_files: Callable[[Path], Iterable[Path]] | None

    @property
    def is_built_in(self) -> bool:
        return getattr(self.read, "__module__", "").startswith(f"{__package__}.")

    def takes(self, path: Path) -> bool:
        name = FOLDER if path.is_dir() else path.name.lower()
        if any(name.endswith(each) if each else name != FOLDER and not path.suffix for each in self.suffixes):
            with suppress(OSError):  # the reader that gets it next says why it cannot be opened
                return self.recognizes is None or self.recognizes(path)
        return False


FORMATS: list[Format] = []


def register_format(
    name: str,
    *suffixes: str,
    kind: Kind = "boxes",
    recognizes: Callable[[Path], bool] | None = None,
    linked_files: Callable[[Path], Iterable[Path]] | None = None,
) -> Callable[[Reader], Reader]:
    """Add a file format to `read_scene`, `read_scenes` and the pipeline, by decorating its reader.

    Of the formats that take a path, yours go before the built-in ones, then those with `recognizes`, then the latest.

    Args:
        name: what messages call it.
        suffixes: the endings of its files' names, such as `".e57"`, in any case. `"/"` stands for a folder, and `""`
            for a name with no suffix.
        kind: what the reader gives.
            `"boxes"`: `read(path)` gives one dict an object, with any of the fields that JSON files may have, in the
            file's own axes and units. These are then worked out as for JSON.
            `"points"`: `read(path)` gives a `quatrope.scenes.Scan`, whose objects are then found and named.
            `"scenes"`: `read(path, options)` gives a finished `Scene` or several, and applies the user's
            `FrameOptions` itself.
        recognizes: tells its files from others with the same suffix.
        linked_files: the other files that a reader of points opens, such as textures, for the cache to watch.

    Returns:
        A decorator, which returns the reader unchanged.

    Example:
        >>> import pathlib, quatrope
        >>> @quatrope.register_format("box list", ".boxes")
        ... def read_box_list(path):
        ...     for label, *numbers in map(str.split, path.read_text().splitlines()):
        ...         yield {"label": label, "center": numbers[:3], "size": numbers[3:]}
        >>> _ = pathlib.Path("study.boxes").write_text("desk 2 3 0.4 1.5 0.7 0.8")
        >>> quatrope.read_scene("study.boxes").objects[0].size
        (1.5, 0.7, 0.8)
    """
    if kind not in get_args(Kind):
        raise InputError(f"kind must be one of {', '.join(get_args(Kind))}, not {kind!r:.40}")
    if not suffixes or not all(isinstance(each, str) and (each in ("", FOLDER) or "." in each) for each in suffixes):
        raise InputError(f"give each suffix with its dot, as in register_format({name!r}, '.abc', '.abcd')")

    def register(read: Reader) -> Reader:
        FORMATS.append(Format(name, tuple(map(str.lower, suffixes)), kind, read, recognizes, linked_files))
        return read

    return register


def format_of(path: Path) -> Format | None:
    """The format that reads `path`, if there is one."""
    ranked = sorted(reversed(FORMATS), key=lambda each: (each.is_built_in, each.recognizes is None))
    return next((each for each in ranked if each.takes(path)), None)


def format_names(*kinds: Kind) -> str:
    """The names of the formats of these kinds, for a message."""
    return ", ".join(sorted({each.name for each in FORMATS if each.kind in kinds}, key=str.lower))
