"""What a file's columns say of each object besides its box: its id, label, colour, score and room."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....utils.errors import located
from ...catalog import UNNAMED, is_known, normalize
from ...validation import to_number
from .cells import cell_id, full_range_colors, is_blank, named_color
from .columns import VECTORS, VOTES, Columns, list_names, name_parts

IDS = "id objectid instanceid objid instance uid uuid guid identifier trackid nodeid"
# A class is told by these words whatever comes before them, while a `name` or a `type` may be of anything.
CLASSES = "label class classname category labelname categoryname cls catname"
NAMES = "name objectname object type tag item kind semantic title"
CLASS_NUMBERS = "classid categoryid labelid classindex classidx semanticid"
SCORES = "score confidence conf probability prob"
CHANNELS = "r+g+b red+green+blue"
COLOR_STEMS = ("color", "colour", "rgb", "rgba", "colorrgb", "colourrgb", "colors")
COLOR_CHANNELS = " ".join(
    "+".join(stem + channel + index for channel in channels)
    for stem in ("color", "colour", "rgb")
    for channels in ("rgb", ("red", "green", "blue"))
    for index in ("", "1")
)
COLOR_VECTORS = " ".join(f"{stem}[]" for stem in (*COLOR_STEMS, "bgr"))
COLOR_TEXTS = "color colour hex colorhex colourhex colorcode colourcode rgb colorname colourname"
SCENES = "sceneid scanid scene scan scenename scanname roomid"
ROOMS = "roomname regionname room region roomlabel regionlabel roomid regionid roomtype regiontype"
# Parts of one room, which may well overlap.
ZONES = "zone zonename zoneid section area"
# The share of a column's values that the catalogue must know, for it to be plainly the label.
KNOWN_SHARE = 0.5
_HINTS = {
    "label": re.compile(r"class|label|categ|name|type|semantic"),
    "colour": re.compile(r"colou?r|rgb|hex|hue|tint|shade|paint"),
    "turn": re.compile(r"rot|yaw|angle|orient|heading|quat|euler|facing|front|forward|direction|matrix|transform|pose"),
}
# Words that make a column plainly something other than a label, a colour or a turn.
_OTHER_WORDS = frozenset(
    "id ids index idx unnamed no number num n count counts points pts observations volume area mass weight price cost"
    " quantity qty time timestamp date frame file filename path url note notes comment comments remarks source score"
    " confidence distance dist visible is has floor level storey x y z center position parent state".split()
)


def _text(value: Any) -> str | None:
    """A label or a room as text. A class number is kept as its digits."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    return unicodedata.normalize("NFC", str(value))


def _texts(columns: Columns, name: str) -> list[str | None]:
    return [_text(value) for value in columns.values(name)]


def _known_share(labels: list[str | None]) -> float:
    filled = [label for label in labels if label]
    known = sum(len(label) < 80 and is_known(label) and normalize(label) not in UNNAMED for label in filled)
    return known / max(len(filled), 1)


def read_ids(columns: Columns, keys: list[str | None], from_table: bool) -> list[Any]:
    """Each object's id: its field, or else the key that it is filed under, or else its row counted from 0."""
    matches = columns.filled(IDS)
    ids = columns.raw(matches[0].names[0]) if matches else [None] * len(columns)
    columns.use(*(matches[0].names if matches else ()))
    return [
        (row if key is None else key) if value is None else cell_id(value) if from_table else value
        for row, (value, key) in enumerate(zip(ids, keys, strict=True))
    ]


def _label_columns(columns: Columns) -> list[str]:
    """The columns that go by a label's aliases: the best first, and names before numbers."""
    matches = columns.filled(CLASSES, any_prefix=True)
    exact = [match for match in matches if match.is_neutral]
    names = [match.names[0] for match in exact + columns.filled(NAMES) + matches]
    names = [name for name in dict.fromkeys(names) if not {"color", "colour"} & set(name_parts(name)[0])]
    # Of several taxonomies, the file's first is its own.
    foreign = [name for name in names if name in {match.names[0] for match in matches if not match.is_neutral}]
    names = [name for name in names if name not in foreign] + sorted(foreign, key=columns.header.names.index)
    texts = [name for name in names if not columns.is_numeric(name) and any(_texts(columns, name))]
    if len(texts) > 1 and texts[0] != "label":
        shares = {name: _known_share(_texts(columns, name)) for name in texts}
        texts.sort(key=lambda name: shares[name] < max(shares.values()) / 2)
    return texts + [name for name in names if name not in texts]


def _named_by_ids(ids: list[Any]) -> list[str | None]:
    """`Apple|1.2|0.4` and `apple_3` are both apples."""
    return [re.split(r"[|:/(#]|[\W_]*\d", each)[0].strip() or None if isinstance(each, str) else None for each in ids]


def read_labels(columns: Columns, ids: list[Any], classes: Mapping[str, str], notes: list[str]) -> list[str | None]:
    """Each object's label, with a name in preference to a class number.

    Args:
        columns: the objects, with their other fields used already.
        ids: their ids, which name them where no column does.
        classes: the file's own names for its class numbers.
        notes: gets what was assumed.
    """
    names = _label_columns(columns)
    texts = [name for name in names if not columns.is_numeric(name)]
    numbered = [name for name in names if name not in texts]
    labels: list[str | None] = [None] * len(columns)
    for name in texts:
        if None in labels:
            labels = [label or other for label, other in zip(labels, _texts(columns, name), strict=True)]
            columns.use(name)
    if _known_share(labels) >= KNOWN_SHARE or "label" in texts:
        return labels
    if classes and (numbers := numbered + [match.names[0] for match in columns.filled(CLASS_NUMBERS)]):
        columns.use(numbers[0])
        return [classes.get(str(number), number) for number in _texts(columns, numbers[0])]
    unknown = {name: _texts(columns, name) for name in columns.left() if "parent" not in name}
    best = max(unknown, key=lambda name: _known_share(unknown[name]), default=None)
    if best and _known_share(unknown[best]) >= KNOWN_SHARE and _known_share(labels) == 0:
        columns.use(best)
        notes.append(f"{best} is taken as the label")
        return unknown[best]
    if texts:
        return labels
    if _known_share(named := _named_by_ids(ids)) >= KNOWN_SHARE:
        notes.append("no field is a label, so the labels are taken from the ids")
        return named
    if numbered:
        columns.use(numbered[0])
        notes.append(f"{numbered[0]} holds class numbers, which no sentence names; add a column of names")
        return _texts(columns, numbered[0])
    return labels


def read_label_scores(columns: Columns) -> list[dict[str, float] | None]:
    """Each object's probability for each name. Votes and counts are divided by their sum."""
    votes: list[Any] = [None] * len(columns)
    for stem in VOTES:
        packed = [name for name in columns.left() if name.endswith(stem)]
        spread = [name for name in columns.header.names if re.fullmatch(rf"{stem}?_\D+", name)]
        if packed and any(isinstance(value, Mapping) for value in columns.raw(packed[0])):
            votes = [value if isinstance(value, Mapping) else None for value in columns.raw(packed[0])]
            numeric = all(type(count) in (int, float, type(None)) for each in votes for count in (each or {}).values())
            if numeric or stem == "label_scores":
                columns.use(packed[0])
                break
            votes = [None] * len(columns)
        elif len(spread) > 1 and all(map(columns.is_numeric, spread)):
            names: list[Any] = [re.sub(rf"^{stem}?_", "", name).replace("_", " ") for name in spread]
            if _known_share(names) >= KNOWN_SHARE:
                votes = [dict(zip(names, row, strict=True)) for row in columns.numbers(spread)[0].tolist()]
                break
    scores = []
    for place, each in zip(columns.places, votes, strict=True):
        with located(place):
            counts = {name: count for name, count in (each or {}).items() if not is_blank(count)}
            scores.append({name: to_number(count, f"the score of {name!r:.40}") for name, count in counts.items()})
    are_counts = any(count > 1 for each in scores for count in each.values())
    totals = [(sum(each.values()) or 1) if are_counts else 1 for each in scores]
    return [
        {name: count / total for name, count in each.items()} or None
        for each, total in zip(scores, totals, strict=True)
    ]


def read_colors(columns: Columns, notes: list[str]) -> list[Any]:
    """Each object's RGB from 0 to 255, from three channels, a vector, a name or a hex code."""
    colors: list[Any] = [None] * len(columns)
    matches = columns.filled(CHANNELS) + columns.filled(f"{COLOR_CHANNELS} {COLOR_VECTORS}", (3, 4), any_prefix=True)
    for match in matches:
        if None in colors and all(map(columns.is_numeric, match.names[:3])):
            columns.use(*match.names)
            channels = columns.numbers(match.names[:3])[0][:, :: -1 if match.alias == "bgr" else 1]
            found = full_range_colors([None if np.isnan(row).any() else row.tolist() for row in channels])
            colors = [color or other for color, other in zip(colors, found, strict=True)]
    for match in columns.filled(COLOR_TEXTS, any_prefix=True):
        texts = [value if isinstance(value, str) else None for value in columns.values(match.names[0])]
        named = {text: named_color(text) for text in dict.fromkeys(texts) if text}
        if None in colors and any(named.values()):
            columns.use(*match.names)
            colors = [color or named.get(text or "") for color, text in zip(colors, texts, strict=True)]
            if unknown := [text for text in named if not named[text]]:
                notes.append(f"{match.names[0]} holds colours that are not known, such as {unknown[0]!r:.40}")
    return colors


def read_scores(columns: Columns) -> list[float | None]:
    """Each object's confidence."""
    matches = [match for match in columns.filled(SCORES) if columns.is_numeric(match.names[0])]
    if not matches:
        return [None] * len(columns)
    scores, units = columns.numbers(matches[0].names)
    return [None if np.isnan(score) else score for score in np.where(units == "%", scores / 100, scores)[:, 0].tolist()]


def read_vectors(columns: Columns) -> dict[str, list[Any]]:
    """The embeddings that the objects have, by their field."""
    names = [name for name in VECTORS if name in columns.header.names]
    columns.use(*names)
    return {name: columns.values(name) for name in names}


def read_groups(columns: Columns, aliases: str, from_table: bool) -> list[str | None]:
    """Each object's scene, room or zone, with a name in preference to a number.

    Args:
        columns: the objects.
        aliases: `SCENES`, `ROOMS` or `ZONES`.
        from_table: a table may name a group on its first row only, as merged cells are saved.
    """
    names = [match.names[0] for match in columns.filled(aliases)]
    if aliases != SCENES:
        names = sorted(names, key=columns.is_numeric)
    if aliases == ZONES:  # an `area` of numbers is in square metres
        names = [name for name in names if name != "area" or not columns.is_numeric(name)]
    if not names:
        return [None] * len(columns)
    columns.use(names[0])
    groups = [(_text(value) or "").strip() or None for value in columns.raw(names[0])]
    filled = [group for group in groups if group]
    # Every object has a scene, but where a room is written on each of its rows, a blank means none.
    if from_table and (aliases == SCENES or (groups[0] and len(set(filled)) == len(filled))):
        for row in range(1, len(groups)):
            groups[row] = groups[row] or groups[row - 1]
    return groups if aliases == SCENES else [None if is_blank(group) or group == "-1" else group for group in groups]


def doubts(columns: Columns, has_label: bool, has_color: bool, has_turn: bool) -> str | None:
    """A warning where a column that was left may hold what the objects lack."""
    left, lacking = columns.left(), dict[str, None]()
    for name in left:
        words, unit = name_parts(name)
        is_unknown = _OTHER_WORDS.isdisjoint(words) and unit in ("", "deg", "rad")
        is_numeric = columns.is_numeric(name)
        is_text = any(isinstance(value, str) and re.match(r"#|[^\W\d_]", value) for value in columns.values(name))
        hinted = {what: bool(hint.search(name)) for what, hint in _HINTS.items()}
        if not any(hinted.values()) and is_unknown:
            hinted = {"label": is_text, "colour": is_text, "turn": is_numeric}
        for what, has in (("label", has_label), ("colour", has_color), ("turn", has_turn)):
            if hinted[what] and not has:
                lacking[what] = None
    if not lacking:
        return None
    return (
        f"used {list_names(columns.used)}; left {list_names(left)}, which may hold the {' or the '.join(lacking)}."
        " To have one read, name it label, color or yaw"
    )
