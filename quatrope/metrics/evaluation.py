"""Score a pipeline on queries, with the breakdowns that their rows allow."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tqdm.auto import tqdm

from ..answers import in_words
from ..scenes import Query, Scene
from ..scenes.boxes import aligned_size
from ..scenes.catalog import normalize
from .scores import Tally, exact_match_row, grounding_row, split_accuracies
from .subsets import is_scanrefer, scanrefer_multiple, subsets_of
from .text_overlap import text_overlap

Row = tuple[Scene, Query]
ALL = "all"
TABLE_COLUMNS = (
    "accuracy", "acc@0.25", "acc@0.5", "f1", "f1@0.25", "f1@0.5", "exact_match", "cider", "bleu4", "rouge_l", "refused"
)  # fmt: skip


def as_input(scene: Scene, query: Query) -> dict[str, Any]:
    """A row as the pipeline takes it."""
    optional = {key: query.extra.get(key) for key in ("prompt", "previous")}
    return {"scene": scene, "text": query.text, "viewpoint": query.viewpoint} | optional


def progress(answers: Iterable[Any], total: int | None) -> Iterable[Any]:
    return tqdm(answers, total=total, unit=" queries", mininterval=1, leave=False)


def run(pipe: Any, rows: Iterable[Row], total: int | None = None, **options: Any) -> Iterator[tuple[Row, Any]]:
    """Answer rows in batches, showing progress.

    Args:
        pipe: a grounding pipeline.
        rows: each query with the scene that the model sees.
        total: the number of rows, for the progress bar.
        **options: the pipeline's call options.

    Returns:
        A stream of each row with its answer.

    Example:
        >>> import quatrope
        >>> from quatrope.metrics.evaluation import run
        >>> scene = quatrope.read_scene("examples/room.json")
        >>> query = quatrope.Query("study", "the black chair", ("chair-3",))
        >>> [answer["object_ids"] for _, answer in run(quatrope.pipeline(), [(scene, query)])]
        [['chair-3']]
    """
    rows, again = itertools.tee(rows)
    answers = pipe(itertools.starmap(as_input, again), **{"batch_size": 32} | options)
    return zip(rows, progress(answers, total), strict=True)


def reference(scene: Scene, query: Query, same_ids: bool = True) -> dict[str, Any]:
    """Make a row's reference for the grounding metric.

    Args:
        scene: the scene with the true objects.
        query: the row.
        same_ids: False where the model sees a detector's objects, whose ids are its own.

    Returns:
        The targets' ids and boxes, in the file's frame as an answer's are; and `multiple`, which here says whether
        another object has the target's label. ScanRefer's split is `subsets.scanrefer_multiple`.

    Example:
        >>> import quatrope
        >>> from quatrope.metrics.evaluation import reference
        >>> scene = quatrope.read_scene("examples/room.json")
        >>> query = quatrope.Query("study", "the black chair", ("chair-3",))
        >>> reference(scene, query)["multiple"]
        True
    """
    targets = [scene.objects[scene.row(each)] for each in query.target_ids or ()]
    frame = scene.frame
    boxes = [
        [
            *frame.points_to_file(item.center),
            *aligned_size(frame.sizes_to_file(item.size), frame.yaw_to_file(item.yaw or 0)),
        ]
        for item in targets
    ]
    multiple = None
    if len(targets) == 1 and targets[0].label:
        multiple = sum(normalize(item.label or "") == normalize(targets[0].label) for item in scene.objects) > 1
    return {
        "target_ids": [item.id for item in targets],
        "target_boxes": boxes,
        "multiple": multiple,
        "same_ids": same_ids,
    }


def _tallied(scored: Iterable[tuple[list[str], dict[str, float]]]) -> dict[str, dict[str, float]]:
    """The means of all rows and of each subset, from each row's subsets and measures."""
    tallies = defaultdict(Tally, {ALL: Tally()})
    for subsets, measures in scored:
        for name in (ALL, *subsets):
            tallies[name].add(measures)
    return {name: tally.result() for name, tally in tallies.items()}


def _grounding_scores(
    answered: Iterable[tuple[Row, Any]], true_scenes: Mapping[str, Scene] | None
) -> Iterator[tuple[list[str], dict[str, float]]]:
    # ScanRefer's rows wait, since their split depends on which other objects are described.
    waiting, targets = [], []
    for (scene, query), answer in answered:
        scene = true_scenes[query.scene_id] if true_scenes else scene
        truth = reference(scene, query, not true_scenes)
        if is_scanrefer(query):
            target = scene.objects[scene.row(truth["target_ids"][0])]
            targets.append((query.scene_id, target.id, str(query.extra.get("target_label") or target.label)))
            waiting.append((subsets_of(query), grounding_row(answer, truth | {"multiple": None})))
        else:
            yield subsets_of(query), grounding_row(answer, truth)
    for (subsets, measures), multiple in zip(waiting, scanrefer_multiple(targets), strict=True):
        half = "scanrefer_multiple" if multiple else "scanrefer_unique"
        yield [*subsets, half], measures | split_accuracies(measures, multiple)


def _reply_results(answered: Iterable[tuple[Row, Any]]) -> dict[str, dict[str, float]]:
    scored, corpora = [], defaultdict(list)
    for (scene, query), reply in answered:
        answers, subsets = [in_words(each, scene, False) for each in query.extra["answers"]], subsets_of(query)
        cleaning = "sqa3d" if query.extra.get("source") == "sqa3d" else "scanqa"
        scored.append((subsets, exact_match_row(reply, answers, cleaning)))
        for name in (ALL, *subsets):
            corpora[name].append((reply, answers))
    results = _tallied(scored)
    for name, pairs in corpora.items():
        results[name] |= text_overlap(*zip(*pairs, strict=True))
    return results


def evaluate(
    pipe: Any,
    rows: Iterable[Row],
    total: int | None = None,
    true_scenes: Mapping[str, Scene] | None = None,
    replies: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score a pipeline, as `quatrope evaluate` does.

    Args:
        pipe: a grounding pipeline.
        rows: each query with the scene that the model sees.
        total: the number of rows, for the progress bar.
        true_scenes: where the targets' boxes come from, when the model sees a detector's objects with other ids.
        replies: score a generative model's replies against the rows' `answers`.
        **options: the pipeline's call options.

    Returns:
        The overall figures, and under `breakdowns` those of each subset of rows.

    Example:
        >>> import quatrope
        >>> from quatrope.metrics.evaluation import evaluate
        >>> scene = quatrope.read_scene("examples/room.json")
        >>> query = quatrope.Query("study", "the black chair", ("chair-3",))
        >>> evaluate(quatrope.pipeline(), [(scene, query)])["accuracy"]
        1.0
    """
    answered = run(pipe, rows, total, top_k=1, reply=replies, show_ids=False, **options)
    results = _reply_results(answered) if replies else _tallied(_grounding_scores(answered, true_scenes))
    names = sorted(results.keys() - {ALL}, key=lambda name: ("=" in name, name))
    return results[ALL] | {"breakdowns": {name: results[name] for name in names}}


def as_table(report: dict[str, Any]) -> str:
    """Lay a report out as text.

    Args:
        report: what `evaluate` returns.

    Returns:
        A table with each figure times 100, as papers print them.

    Example:
        >>> from quatrope.metrics.evaluation import as_table
        >>> as_table({"rows": 2, "accuracy": 0.5, "breakdowns": {}}).split()
        ['rows', 'accuracy', 'all', '2', '50.0']
    """
    columns = [name for name in TABLE_COLUMNS if name in report]
    results = {ALL: report, **report["breakdowns"]}
    width = max(26, *map(len, results))
    lines = [f"{'':{width}}{'rows':>7}" + "".join(f"{name:>12}" for name in columns)]
    for title, result in results.items():
        cells = "".join(f"{100 * result[name]:12.1f}" if name in result else " " * 12 for name in columns)
        lines.append(f"{title:{width}}{result['rows']:7}{cells}")
    rest = [name for name in report if name.startswith(("unique", "multiple", "calibration"))]
    return "\n".join([*lines, "", *(f"{name:{width}}{100 * report[name]:7.1f}" for name in rest)]).rstrip()
