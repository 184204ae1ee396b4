"""The metrics' arithmetic.

A prediction is an answer, an id, or a list of ids with the best first. A reference is an id, a list of ids, or a dict
with `target_ids` and optionally `target_boxes` (centre and size) and `multiple`. Results run from 0 to 1.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..scenes.boxes import aligned_size, iou
from ..utils.errors import InputError

THRESHOLDS = (0.25, 0.5)
CALIBRATION_BINS = 10
NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
).split()


def _ids(value: Any) -> list[str]:
    """Ids as text, each once."""
    listed = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(map(str, listed)))


def _ranked(prediction: Any) -> list[str]:
    if not isinstance(prediction, Mapping):
        return _ids(prediction)
    if "candidates" not in prediction and "object_ids" not in prediction:
        raise InputError("a prediction needs candidates or object_ids")
    return _ids([each["id"] for each in prediction.get("candidates") or ()] or prediction.get("object_ids"))


def _targets(reference: Any) -> list[str]:
    if isinstance(reference, Mapping) and reference.get("target_ids") is None:
        raise InputError("a reference needs target_ids")
    return _ids(reference["target_ids"] if isinstance(reference, Mapping) else reference)


def _f1(matches: np.ndarray) -> float:
    """`matches` [predicted, true] says which pairs agree. Each is used once. Nothing for nothing is right."""
    if not sum(matches.shape):
        return 1.0
    return float(2 * matches[linear_sum_assignment(matches, maximize=True)].sum() / sum(matches.shape))


def _hit(row: Mapping[str, float]) -> float | None:
    """Whether the top candidate is right: by its id or, among a detector's boxes, by its overlap."""
    return row.get("accuracy", row.get(f"acc@{THRESHOLDS[0]}"))


def grounding_row(prediction: Any, reference: Any) -> dict[str, float]:
    """Each measure that this row allows. Accuracy scores the top candidate, and F1 the chosen ids."""
    ranked, targets = _ranked(prediction), _targets(reference)
    answer = prediction if isinstance(prediction, Mapping) else {}
    known = reference if isinstance(reference, Mapping) else {}
    chosen = _ids(answer.get("object_ids", ranked[:1])) if answer else ranked
    candidates = {str(each["id"]): each for each in answer.get("candidates") or ()}
    row = {"refused": float(not chosen)}
    if known.get("same_ids", True):
        row["f1"] = _f1(
            np.array([[one == other for other in targets] for one in chosen]).reshape(len(chosen), len(targets))
        )
        if targets:
            row["accuracy"] = float(bool(ranked) and ranked[0] in targets)

    if known.get("target_boxes") is not None and all(
        "center" in candidates.get(each, ()) for each in chosen + ranked[:1]
    ):
        true = np.unique(np.array(known["target_boxes"], dtype=float).reshape(-1, 6), axis=0)

        def overlaps(ids: list[str]) -> np.ndarray:
            boxes = [candidates[each] for each in ids]
            # Rounded, so that an IoU of exactly the threshold counts.
            return iou(
                [[*box["center"], *aligned_size(box["size"], box.get("yaw") or 0)] for box in boxes], true
            ).round(9)

        top, picked = overlaps(ranked[:1]), overlaps(chosen)
        for threshold in THRESHOLDS:
            row[f"f1@{threshold}"] = _f1(picked >= threshold)
            if len(true):
                row[f"acc@{threshold}"] = float((top >= threshold).any())
    if known.get("multiple") is not None:
        kind = "multiple" if known["multiple"] else "unique"
        row |= {f"{kind}_{name}": value for name, value in row.items() if name.startswith("acc")}
    if _hit(row) is not None and ranked and "score" in candidates.get(ranked[0], ()):
        row["confidence"] = candidates[ranked[0]]["score"]
    return row


class Tally:
    """The mean of each measure over the rows that have it, and the expected calibration error, in constant memory."""

    def __init__(self, rows: Iterable[Mapping[str, float]] = ()) -> None:
        self.rows = 0
        self.sums: dict[str, float] = defaultdict(float)
        self.counts: dict[str, int] = defaultdict(int)
        self.surplus = np.zeros(CALIBRATION_BINS)
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, float]) -> None:
        self.rows += 1
        for name, value in row.items():
            self.sums[name] += value
            self.counts[name] += 1
        if "confidence" in row:
            self.surplus[int(np.clip(row["confidence"] * CALIBRATION_BINS, 0, CALIBRATION_BINS - 1))] += row[
                "confidence"
            ] - (_hit(row) or 0)

    def result(self) -> dict[str, float]:
        means = {name: self.sums[name] / self.counts[name] for name in sorted(self.sums) if name != "confidence"}
        if "confidence" in self.sums:
            means["calibration_error"] = float(np.abs(self.surplus).sum() / self.counts["confidence"])
        return {"rows": self.rows} | means


def grounding(predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
    return Tally(grounding_row(*pair) for pair in zip(predictions, references, strict=True)).result()


def _ranking_row(prediction: Any, reference: Any, k: int | Sequence[int]) -> dict[str, float]:
    targets = _targets(reference)
    if not targets:
        return {}
    places = [place for place, each in enumerate(_ranked(prediction)) if each in targets]
    row = {"mrr": 1 / (1 + places[0]) if places else 0.0}
    for cut in [k] if isinstance(k, int) else k:
        ideal = sum(1 / math.log2(2 + place) for place in range(min(cut, len(targets))))
        row[f"ndcg@{cut}"] = sum(1 / math.log2(2 + place) for place in places if place < cut) / ideal
    return row


def ranking(
    predictions: Sequence[Any], references: Sequence[Any], k: int | Sequence[int] = (1, 3, 5)
) -> dict[str, float]:
    """A candidate is relevant if it is a target. Rows with no target are left out."""
    return Tally(_ranking_row(*pair, k) for pair in zip(predictions, references, strict=True)).result()


def reranking(
    predictions: Sequence[Any], references: Sequence[Any], baselines: Sequence[Any], k: int | Sequence[int] = (1, 3, 5)
) -> dict[str, float]:
    """`mended` is the share of the baseline's errors now right, and `kept` of its right answers still right."""
    tally = Tally()
    for prediction, reference, baseline in zip(predictions, references, baselines, strict=True):
        after, before = _ranking_row(prediction, reference, k), _ranking_row(baseline, reference, k)
        if after:
            after["accuracy"], before["accuracy"] = float(after["mrr"] == 1), float(before["mrr"] == 1)
            after["kept" if before["accuracy"] else "mended"] = after["accuracy"]
        tally.add(after | {f"baseline_{name}": value for name, value in before.items()})
    return tally.result()


def clean_answer(text: str) -> str:
    """Lower case, without punctuation or articles, and with 0 to 20 spelled out."""
    words = re.findall(r"\d+[.]\d+|[^\W_]+", re.sub(r"['\u2019]", "", str(text).lower()))
    words = [word for word in words if word not in ("a", "an", "the")] or words
    return " ".join(NUMBER_WORDS[int(word)] if re.fullmatch(r"1?[0-9]|20", word) else word for word in words)


def exact_match_row(reply: str, answers: str | Sequence[str]) -> dict[str, float]:
    answers = [answers] if isinstance(answers, str) else answers
    return {"exact_match": float(clean_answer(reply) in map(clean_answer, answers))}


def exact_match(predictions: Sequence[str], references: Sequence[str | Sequence[str]]) -> dict[str, float]:
    return Tally(exact_match_row(*pair) for pair in zip(predictions, references, strict=True)).result()
