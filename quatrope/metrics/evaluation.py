"""Score a pipeline on queries, with the breakdowns that their rows allow."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tqdm.auto import tqdm

from ..answers import in_words
from ..hub_datasets.sources import is_view_dependent
from ..scenes import Query, Scene
from ..scenes.boxes import aligned_size
from ..scenes.catalog import normalize
from .scores import Tally, exact_match_row, grounding_row

Row = tuple[Scene, Query]


def run(pipe: Any, rows: Iterable[Row], total: int | None = None, **options: Any) -> Iterator[tuple[Row, Any]]:
    """Stream each row with its answer, showing progress."""
    rows, again = itertools.tee(rows)
    inputs = ({"scene": scene, "text": query.text, "viewpoint": query.viewpoint} for scene, query in again)
    answers = pipe(inputs, **{"batch_size": 32} | options)
    return zip(rows, tqdm(answers, total=total, unit=" queries", mininterval=1, leave=False), strict=True)


def reference(scene: Scene, query: Query, same_ids: bool = True) -> dict[str, Any]:
    """A row as the grounding metric takes it. Boxes are in the file's frame, as an answer's are."""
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


def _groups(query: Query) -> Iterator[str]:
    extra = query.extra
    if "easy" in extra or "distractor_ids" in extra:
        yield "easy" if extra.get("easy", len(extra.get("distractor_ids", ())) <= 1) else "hard"
    yield "view_dependent" if extra.get("view_dep", is_view_dependent(query.text)) else "view_independent"
    if extra.get("correct_guess"):
        yield "correct_guess"
    yield from (f"{name}={extra[name]}" for name in ("relation", "eval_type") if name in extra)


def evaluate(
    pipe: Any,
    rows: Iterable[Row],
    total: int | None = None,
    true_scenes: Mapping[str, Scene] | None = None,
    replies: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The overall figures, and under `breakdowns` those of each group of rows.

    Args:
        true_scenes: where the targets' boxes come from, when the model sees a detector's objects with other ids.
        replies: score a generative model's replies against the rows' `answers`.
    """
    overall, groups = Tally(), defaultdict[str, Tally](Tally)
    for (scene, query), answer in run(pipe, rows, total, top_k=1, reply=replies, show_ids=False, **options):
        if replies:
            scored = exact_match_row(answer, [in_words(each, scene, False) for each in query.extra["answers"]])
        else:
            scored = grounding_row(
                answer, reference(true_scenes[query.scene_id] if true_scenes else scene, query, not true_scenes)
            )
        for tally in (overall, *(groups[name] for name in _groups(query))):
            tally.add(scored)
    return overall.result() | {
        "breakdowns": {name: groups[name].result() for name in sorted(groups, key=lambda name: ("=" in name, name))}
    }


def as_table(report: dict[str, Any]) -> str:
    """The report in per cent."""
    main = [
        name for name in ("accuracy", "acc@0.25", "acc@0.5", "f1", "f1@0.5", "exact_match", "refused") if name in report
    ]
    lines = [f"{'':26}{'rows':>7}" + "".join(f"{name:>12}" for name in main)]
    for title, result in {"all": report, **report["breakdowns"]}.items():
        cells = "".join(f"{100 * result[name]:12.1f}" if name in result else " " * 12 for name in main)
        lines.append(f"{title:26}{result['rows']:7}{cells}")
    rest = [name for name in report if name.startswith(("unique", "multiple", "calibration"))]
    return "\n".join([*lines, "", *(f"{name:26}{100 * report[name]:7.1f}" for name in rest)]).rstrip()
