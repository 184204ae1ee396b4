"""An answer, as a dict of plain values and as a sentence that a person can check."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .relations import describe
from .scenes.catalog import plural
from .scenes.queries import Viewpoint
from .scenes.scene import Scene

SURE_NAME = 0.6
CANNOT_TELL = "I cannot tell"
ID_TOKEN = re.compile(r"<OBJ(\d{1,9})>")


def id_token(row: int) -> str:
    """How a generative model names the object at this row of the scene."""
    return f"<OBJ{row:03d}>"


def in_words(reply: str, scene: Scene, show_ids: bool = True) -> str:
    """A reply with each id token replaced by its object's label and, with `show_ids`, its own id."""

    def named(token: re.Match[str]) -> str:
        if int(token[1]) >= len(scene.objects):
            return token[0]
        item = scene.objects[int(token[1])]
        return f" {item.label or 'object'}" + f" (id {item.id})" * show_ids

    def listed(run: re.Match[str]) -> str:
        """Without their ids, several things of one kind are its plural."""
        counts = Counter(ID_TOKEN.sub(named, each) for each in run[0].split(","))
        return ",".join(plural(name) if count > 1 else name for name, count in counts.items())

    return " ".join(re.sub(f"{ID_TOKEN.pattern}(,{ID_TOKEN.pattern})*", listed, reply).split())


def in_metres(*lengths: float) -> str:
    """A length, or a box's sides, as a reply."""
    return " x ".join(f"{length:.1f}" if length >= 1 else f"{length:.2f}" for length in lengths) + " m"


class Reply(str):
    """A reply to a question. `object_ids` are the objects that it rests on."""

    object_ids: list[Any]


def make_reply(scene: Scene, words: str, rows: Sequence[int], show_ids: bool) -> Reply:
    """`words` may hold id tokens, whose objects count among `rows`."""
    reply = Reply(in_words(words, scene, show_ids))
    named = [row for row in map(int, ID_TOKEN.findall(words)) if row < len(scene.objects)]
    reply.object_ids = [scene.objects[row].id for row in dict.fromkeys([*named, *rows])]
    return reply


def with_id(scene: Scene, object_id: Any, shown: Callable[[Any], str] = str) -> str:
    return f"{scene.objects[scene.row(object_id)].label or 'object'} (id {shown(object_id)})"


class Answer(dict[str, Any]):
    """A plain dict, which a notebook shows as a picture of the room."""

    scene: Scene
    text = ""
    speaker: Viewpoint | None = None  # as given or as stated, in metres with z up

    def __reduce__(self) -> tuple:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        from .scenes.picture import notebook_html, short_id  # plotly is slow to import

        return notebook_html(self.scene, self, self.text, explain(self.scene, self, short_id))


def make_answer(
    scene: Scene,
    scores: np.ndarray,
    chosen: Sequence[int] | None = None,
    relations: Sequence[dict[str, Any]] = (),
    reason: str | None = None,
    tie_break: np.ndarray | None = None,
    *,
    status: str | None = None,
    alternatives: Sequence[int] = (),
    question: str | None = None,
    destination: dict[str, Any] | None = None,
) -> Answer:
    """`scores` [N] run from 0 to 1. `chosen` are rows, by default the best one. Boxes go back to the file's frame.

    A `center` is the middle of its box, even where the file gave bottom centres. Where the file's frame is tilted, a
    candidate also has `rotation` [3, 3], from its box's axes to the file's, yaw included.
    """
    order = np.lexsort((-(scores if tie_break is None else tie_break), -scores))
    centers = scene.frame.points_to_file([item.center for item in scene.objects]).round(9).tolist()
    sizes = scene.frame.sizes_to_file([item.size for item in scene.objects]).round(9).tolist()
    candidates = []
    for row in order:
        item = scene.objects[row]
        yaw = scene.frame.yaw_to_file(item.yaw or 0.0)
        box = {"center": centers[row], "size": sizes[row]} | ({"yaw": yaw} if yaw else {})
        if any(scene.frame.tilt):
            box["rotation"] = scene.frame.box_rotation(item.yaw or 0.0).round(9).tolist()
        candidates.append({"id": item.id, "label": item.label, **box, "score": float(scores[row])})
    answer = Answer(
        object_ids=[scene.objects[row].id for row in (order[:1] if chosen is None else chosen)],
        status=status or ("absent" if reason else "ambiguous" if alternatives else "found"),
        alternatives=[scene.objects[row].id for row in alternatives],
        question=question,
        destination=destination,
        candidates=candidates,
        relations=list(relations),
        reason=reason,
    )
    answer.scene = scene
    return answer


def scores_by_row(scene: Scene, answer: dict[str, Any]) -> np.ndarray:
    """[N] an answer's scores, in the scene's order."""
    scores = np.zeros(len(scene.objects))
    scores[[scene.row(each["id"]) for each in answer["candidates"]]] = [each["score"] for each in answer["candidates"]]
    return scores


def explain(scene: Scene, answer: dict[str, Any], shown: Callable[[Any], str] = str) -> str:
    """An answer in sentences. `shown` writes an id."""
    named = partial(with_id, scene, shown=shown)
    if not answer["object_ids"]:
        lines = [f"{'Not understood' if answer['status'] == 'not_understood' else 'Nothing fits'}: {answer['reason']}."]
    else:
        best = next(each for each in answer["candidates"] if each["id"] in answer["object_ids"])
        where = ", ".join(f"{value:.2f}" for value in best["center"])
        lines = [f"The {named(best['id'])} at ({where}), with a score of {best['score']:.2f}."]
        guesses: list[Any] = list((scene.objects[scene.row(best["id"])].label_scores or {}).items())
        if guesses and guesses[0][1] < SURE_NAME:
            lines.append(f"Its name is a guess: {', '.join(f'{name} {score:.2f}' for name, score in guesses[:3])}.")
        if others := [each for each in answer["object_ids"] if each != best["id"]]:
            lines.append(f"Also: {', '.join(map(named, others))}.")
        for relation in answer["relations"]:
            anchors = f" (id {' and '.join(map(shown, relation['anchor_ids']))})" if relation["anchor_ids"] else ""
            if relation["score"] is None:
                lines.append(f"Not checked, as its anchor was not found: {relation['text']}.")
            else:
                subject = "It" if relation["subject_id"] == best["id"] else f"The {named(relation['subject_id'])}"
                verb = "is" if relation["score"] >= 0.15 else "may not be"
                lines.append(f"{subject} {verb} {relation['text']}{anchors}: {relation['score']:.2f}.")
        if not answer["relations"]:
            lines.append("No relation was verified.")
        if goal := answer["destination"]:
            places = (
                " and ".join(f"the {named(each)}" for each in goal["object_ids"])
                or "a place that is not among the objects"
            )
            lines.append(f"Destination: {describe(goal['relation'], True)} {places}.")
        if answer["alternatives"]:
            lines.append(f"As fitting: {', '.join(map(named, answer['alternatives']))}. {answer['question']}")
    if not any(item.label and item.label not in ("floor", "wall", "ceiling") for item in scene.objects):
        lines.append("These objects have no labels, so only their size, colour and position can be asked about.")
    return "\n".join(lines)
