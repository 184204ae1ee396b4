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
# For each benchmark: the pattern of a token, and the words that stand for others.
_WORD = r"\d+[.]\d+|[^\W_]+"
CLEANINGS = {
    "scanqa": (_WORD, {}),
    "sqa3d": (f"{_WORD}|[-,]", {"none": "zero", "backwards": "backward"}),
}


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


def _f1(overlaps: np.ndarray, threshold: float = 1.0) -> float:
    """Multi3DRefer's F1 of overlaps [predicted, true]. Pairs are matched before the threshold is applied."""
    if not sum(overlaps.shape):
        return 1.0
    matched = overlaps[linear_sum_assignment(overlaps, maximize=True)]
    return float(2 * (matched >= threshold).sum() / sum(overlaps.shape))


def _hit(row: Mapping[str, float]) -> float | None:
    """Whether the top candidate is right: by its id or, among a detector's boxes, by its overlap."""
    return row.get("accuracy", row.get(f"acc@{THRESHOLDS[0]}"))


def split_accuracies(row: Mapping[str, float], multiple: bool) -> dict[str, float]:
    """Name a row's accuracies after its half of the unique and multiple split.

    Args:
        row: the row's measures.
        multiple: whether the target has a distractor.

    Returns:
        The accuracies alone, under their new names.

    Example:
        >>> from quatrope.metrics.scores import split_accuracies
        >>> split_accuracies({"acc@0.5": 1.0, "f1": 1.0}, multiple=False)
        {'unique_acc@0.5': 1.0}
    """
    kind = "multiple" if multiple else "unique"
    return {f"{kind}_{name}": value for name, value in row.items() if name.startswith("acc")}


def grounding_row(prediction: Any, reference: Any) -> dict[str, float]:
    """Score one row. Accuracy scores the top candidate, and F1 the chosen ids.

    Args:
        prediction: an answer, an id, or a list of ids with the best first.
        reference: an id, a list of ids, or a dict with `target_ids`.

    Returns:
        Each measure that the row allows.

    Example:
        >>> from quatrope.metrics.scores import grounding_row
        >>> grounding_row([3, 4], [3, 5])
        {'refused': 0.0, 'f1': 0.5, 'accuracy': 1.0}
    """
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
            row[f"f1@{threshold}"] = _f1(picked, threshold)
            if len(true):
                row[f"acc@{threshold}"] = float((top >= threshold).any())
    if known.get("multiple") is not None:
        row |= split_accuracies(row, known["multiple"])
    if _hit(row) is not None and ranked and "score" in candidates.get(ranked[0], ()):
        row["confidence"] = candidates[ranked[0]]["score"]
    return row


class Tally:
    """The mean of each measure over the rows that have it, and the expected calibration error, in constant memory.

    Args:
        rows: the measures of the first rows. `add` takes more.

    Example:
        >>> from quatrope.metrics.scores import Tally
        >>> Tally([{"accuracy": 1.0}, {"accuracy": 0.0}]).result()
        {'rows': 2, 'accuracy': 0.5}
    """

    def __init__(self, rows: Iterable[Mapping[str, float]] = ()) -> None:
        self.rows = 0
        self.sums: dict[str, float] = defaultdict(float)
        self.counts: dict[str, int] = defaultdict(int)
        self.surplus = np.zeros(CALIBRATION_BINS)
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, float]) -> None:
        """Count one row's measures."""
        self.rows += 1
        for name, value in row.items():
            self.sums[name] += value
            self.counts[name] += 1
        if "confidence" in row:
            self.surplus[int(np.clip(row["confidence"] * CALIBRATION_BINS, 0, CALIBRATION_BINS - 1))] += row[
                "confidence"
            ] - (_hit(row) or 0)

    def result(self) -> dict[str, float]:
        """The number of rows, and each mean."""
        means = {name: self.sums[name] / self.counts[name] for name in sorted(self.sums) if name != "confidence"}
        if "confidence" in self.sums:
            means["calibration_error"] = float(np.abs(self.surplus).sum() / self.counts["confidence"])
        return {"rows": self.rows} | means


def grounding(predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
    """Score grounding by id and, where the rows have boxes, by overlap.

    Args:
        predictions: for each row, an answer, an id, or a list of ids with the best first.
        references: for each row, an id, a list of ids, or a dict with `target_ids`.

    Returns:
        `rows`, and the mean of each measure of `grounding_row`.

    Example:
        >>> from quatrope.metrics.scores import grounding
        >>> grounding([3, 4], [3, 5])["accuracy"]
        0.5
    """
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
    """Score rankings. A candidate is relevant if it is a target, and rows with no target are left out.

    Args:
        predictions: for each row, an answer, an id, or a list of ids with the best first.
        references: for each row, an id, a list of ids, or a dict with `target_ids`.
        k: the cut-offs of NDCG.

    Returns:
        `rows`, `mrr` and each `ndcg@k`.

    Example:
        >>> from quatrope.metrics.scores import ranking
        >>> ranking([[4, 3]], [3])["mrr"]
        0.5
    """
    return Tally(_ranking_row(*pair, k) for pair in zip(predictions, references, strict=True)).result()


def reranking(
    predictions: Sequence[Any], references: Sequence[Any], baselines: Sequence[Any], k: int | Sequence[int] = (1, 3, 5)
) -> dict[str, float]:
    """Compare rankings with those that they were re-ranked from.

    Args:
        predictions: for each row, an answer, an id, or a list of ids with the best first.
        references: for each row, an id, a list of ids, or a dict with `target_ids`.
        baselines: the predictions before re-ranking.
        k: the cut-offs of NDCG.

    Returns:
        The ranking measures of both; `mended`, the share of the baseline's errors now right; and `kept`, the share of
        its right answers still right.

    Example:
        >>> from quatrope.metrics.scores import reranking
        >>> reranking([3, 4], [3, 5], baselines=[1, 1])["mended"]
        0.5
    """
    tally = Tally()
    for prediction, reference, baseline in zip(predictions, references, baselines, strict=True):
        after, before = _ranking_row(prediction, reference, k), _ranking_row(baseline, reference, k)
        if after:
            after["accuracy"], before["accuracy"] = float(after["mrr"] == 1), float(before["mrr"] == 1)
            after["kept" if before["accuracy"] else "mended"] = after["accuracy"]
        tally.add(after | {f"baseline_{name}": value for name, value in before.items()})
    return tally.result()


def clean_answer(text: str, cleaning: str = "scanqa") -> str:
    """Normalise an answer as a benchmark does before it compares two.

    Args:
        text: a reply or a reference.
        cleaning: `scanqa`; or `sqa3d`, which keeps hyphens and commas, and reads none as zero and backwards as
            backward.

    Returns:
        Its tokens in lower case, without punctuation or articles, and with 0 to 20 spelled out.

    Example:
        >>> from quatrope.metrics.scores import clean_answer
        >>> clean_answer("The 2 L-shaped desks."), clean_answer("None.", "sqa3d")
        ('two l shaped desks', 'zero')
    """
    if cleaning not in CLEANINGS:
        raise InputError(f"there is no cleaning {cleaning!r}; choose from {', '.join(CLEANINGS)}")
    token, synonyms = CLEANINGS[cleaning]
    words = re.findall(token, re.sub(r"['\u2019]", "", str(text).lower()))
    words = [synonyms.get(word, word) for word in words if word not in ("a", "an", "the")] or words
    return " ".join(NUMBER_WORDS[int(word)] if re.fullmatch(r"1?[0-9]|20", word) else word for word in words)


def clean_references(answers: str | Sequence[str], cleaning: str = "scanqa") -> list[str]:
    """Normalise a row's reference answers.

    Args:
        answers: one answer or several.
        cleaning: as for `clean_answer`.

    Returns:
        The cleaned answers.

    Example:
        >>> from quatrope.metrics.scores import clean_references
        >>> clean_references("A piano")
        ['piano']
    """
    return [clean_answer(each, cleaning) for each in ([answers] if isinstance(answers, str) else answers)]


def exact_match_row(reply: str, answers: str | Sequence[str], cleaning: str = "scanqa") -> dict[str, float]:
    """Score one reply.

    Args:
        reply: the model's text.
        answers: one reference answer or several.
        cleaning: as for `clean_answer`.

    Returns:
        `exact_match`: 1 if the reply equals any answer once both are cleaned, else 0.

    Example:
        >>> from quatrope.metrics.scores import exact_match_row
        >>> exact_match_row("2", ["two"])
        {'exact_match': 1.0}
    """
    return {"exact_match": float(clean_answer(reply, cleaning) in clean_references(answers, cleaning))}


def exact_match(
    predictions: Sequence[str], references: Sequence[str | Sequence[str]], cleaning: str = "scanqa"
) -> dict[str, float]:
    """Score replies by EM@1.

    Args:
        predictions: the replies.
        references: for each reply, one answer or several.
        cleaning: as for `clean_answer`.

    Returns:
        `rows` and `exact_match`.

    Example:
        >>> from quatrope.metrics.scores import exact_match
        >>> exact_match(["none", "left"], ["zero", "right"], cleaning="sqa3d")
        {'rows': 2, 'exact_match': 0.5}
    """
    return Tally(exact_match_row(*pair, cleaning) for pair in zip(predictions, references, strict=True)).result()
