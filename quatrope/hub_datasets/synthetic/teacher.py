"""Fit a written sentence to a room, and let the verifier's rules say which object it then means."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from random import Random
from typing import Any

import numpy as np

from ...language.names import is_part, is_thing, name_of
from ...language.spans import THE_PREVIOUS, THE_SPEAKER, MarkedSentence, Span, build_parse
from ...language.tree import SPEAKER, Parse, Relation
from ...language.vocabulary import things
from ...relations import INVERSE, RELATIONS, SIDES, VIEW_DEPENDENT, degree, fading
from ...scenes import Query, Scene, Viewpoint
from ...scenes.canonical import CanonicalScene, unit
from ...scenes.catalog import STRUCTURE, UNNAMED, area_of, is_known, is_plural, kind_of, normalize, plural
from ...scenes.colors import COLOR_WORDS, COLORS
from ...scenes.pairs import Pairs
from ...select.cues import entrance
from ...verify.candidates import Evidence, gather
from ...verify.constraints import ConstraintScorer
from ...verify.evidence import by_geometry
from ...verify.weights import ScoringWeights
from .annotated import read_marked, written_lines
from .augmentation import as_command, carelessly
from .descriptions import Describer
from .samples import furnished, given

WEIGHTS = ScoringWeights(selector_membership=0)
TEMPERATURE = 0.6
# A sentence is kept if one object has this probability, and all that is said of it is at least this true.
SURE, TRUE = 0.55, 0.25
ATTEMPTS = 5
CHOICES_SHARE = 0.8  # of the sentences, from those that tell an object from its twins
TWINS_SHARE = 0.82  # of the targets of sentences that compare nothing, and so may be said of a lone thing
FOREIGN_SHARE = 0.04  # of the rooms, those whose things have the names of things from other places
COLORED_SHARE = 0.08
_NOUN = re.compile(r"(?<=the )\[[^]]+\](\d)")
_SIDED = ("left_of", "right_of", "front_of", "behind", "across")
_TWIN_WORDS = ("one", "another", "other")


def _is_movable(noun: Span) -> bool:
    """Whether it names a whole thing, for which any other may stand."""
    name = name_of(noun.text)
    is_whole = is_known(name) or (is_thing(name) and not is_part(name))
    return is_whole and name not in (*UNNAMED, *STRUCTURE) and not area_of(name) and not re.search(r"\d", noun.text)


def _is_usable(sentence: MarkedSentence) -> bool:
    """Whether it asks for one thing by what boxes show."""
    targets, relations = [each for each in sentence.spans if each.target], sentence.with_role("relation")
    return (
        len(targets) == 1
        and not targets[0].plural
        and (_is_movable(targets[0]) or (name_of(targets[0].text) in UNNAMED and bool(relations)))
        and all(each.type in ("rank", "count") for each in sentence.with_role("number"))
        and all(RELATIONS[each.type].kind not in ("measure", "choice") for each in relations)
        and not any(THE_PREVIOUS in each.anchors for each in relations)
    )


@cache
def usable_lines(folder: str) -> list[str]:
    return [line for line in written_lines(folder) if _is_usable(read_marked(line))]


class Teacher:
    """Puts one room's objects in the place of a sentence's nouns, so that what it says is true of one of them."""

    def __init__(self, describer: Describer, true_colors: bool) -> None:
        self.describer, self.rng, self.room = describer, describer.rng, describer.room
        self.is_thing = np.isin(describer.rows, describer.things)
        self.twins = np.array([len(describer.group(row)) for row in describer.rows.tolist()])
        self.salience = self.room.sizes.max(axis=1).clip(0.3, 1.2) / self.twins**0.8
        if true_colors:  # the speaker sees a thing's colour, of which a scan's mean is a poor copy
            self.room = copy.copy(self.room)
            self.room.colors = 0.8 * np.array([COLORS[name] for name in describer.colors], float)

    def _draw(self, weights: np.ndarray) -> int | None:
        return self.rng.choices(range(len(weights)), weights.tolist())[0] if weights.sum() > 1e-6 else None

    def _table(self, span: Span) -> np.ndarray:
        """[N, N] how well each object would serve as the anchor for each owner, whatever its twins."""
        kind, known = span.type, RELATIONS[span.type]
        if known.kind != "pair" or kind == "between":
            return self.describer.degrees("proximity") ** (1 if known.needs_anchor else 3)
        table = self.describer.degrees(INVERSE[kind]).T if span.converse and known.inverse else None
        return (self.describer.degrees(kind) if table is None else table) ** 2

    def _anchor_weights(self, span: Span, row: int) -> np.ndarray:
        """[N] people pick an anchor that is near, and that tells the object from its twins."""
        group = self.describer.group(row)
        rivals, distances = group[group != row], self.describer.pairs.distance
        if span.type in ("closest", "farthest") and len(rivals):
            is_near = (span.type == "closest") != span.negated
            lead = (
                (distances[rivals].min(axis=0) - distances[row])
                if is_near
                else distances[row] - distances[rivals].max(axis=0)
            )
            return fading(distances[group].min(axis=0), 1.0 if is_near else 2.0) ** 1.5 * np.where(lead > 0.15, 1, 0.02)
        table = self._table(span)
        best_rival = table[rivals].max(axis=0, initial=0)
        if span.negated:
            return best_rival * (table[row] < 0.1)
        is_needed = RELATIONS[span.type].needs_anchor
        return table[row] * ((0.2 + (table[row] - best_rival).clip(0)) if is_needed else 0.05 + best_rival)

    def _allowed(self, noun: Span, target: Span, rows: dict[Span, int]) -> np.ndarray | None:
        """[N] how readily each object may stand for a noun; None for a noun that no object stands for."""
        name, labels = name_of(noun.text), np.array(self.room.labels)
        is_free = ~np.isin(self.describer.rows, list(rows.values()))
        if name in STRUCTURE:
            return 1.0 * (labels == name) if name in labels else None
        is_twin = name in _TWIN_WORDS or name == name_of(target.text)
        if not (is_twin or _is_movable(noun)) or (is_twin and target not in rows):
            return None
        like = labels == labels[rows[target]]
        several = np.where(self.twins > 1, self.twins**1.5, 0.1) if noun.plural else 1
        return is_free * (like if is_twin else self.is_thing * ~like * self.salience * several)

    def _bind(self, sentence: MarkedSentence, target: Span, row: int) -> dict[Span, int] | None:
        """An object for each noun, where the target's is `row`; None if the room has none that would do."""
        rows, waiting = {target: row}, sentence.with_role("relation")
        while ready := [each for each in waiting if each.owner in rows or any(map(rows.__contains__, each.anchors))]:
            waiting = [each for each in waiting if each not in ready]
            for span in ready:
                for noun in [each for each in (span.owner, *span.anchors) if each and each not in (*rows, THE_SPEAKER)]:
                    if (allowed := self._allowed(noun, target, rows)) is None:
                        continue
                    if noun is span.owner:
                        weights = self._table(span)[:, next(rows[each] for each in span.anchors if each in rows)]
                    elif span.owner is None or span.owner not in rows:
                        continue
                    elif span.type == "between" and span.anchors[0] in rows:
                        ends = np.array(rows[span.owner]), np.array(rows[span.anchors[0]]), self.describer.rows
                        weights = degree("between", Pairs.spanning(self.room, *ends)) ** 3
                    else:
                        weights = self._anchor_weights(span, rows[span.owner])
                    if (drawn := self._draw(allowed * weights * (weights > 0.01))) is None:
                        return None
                    rows[noun] = drawn
        # What is left is a landmark to stand by, or a place to bring the thing to.
        nearness = fading(self.describer.pairs.distance[self.describer.group(row)].mean(axis=0), 1.5)
        for noun in sentence.with_role("noun"):
            if noun not in rows and (allowed := self._allowed(noun, target, rows)) is not None:
                if (drawn := self._draw(allowed * self.salience * nearness)) is None:
                    return None
                rows[noun] = drawn
        return rows

    def _colors(self, sentence: MarkedSentence, rows: dict[Span, int]) -> dict[int, str]:
        """By a span's place, a true word for each thing's first colour, and a twin's for one that is denied."""
        words, seen, colors = {}, set(), self.describer.colors
        for at, span in enumerate(sentence.spans):
            is_color = span.role == "attribute" and COLOR_WORDS.get(span.text.lower()) in COLORS
            if is_color and span.owner in rows and (span.owner, span.negated) not in seen and colors[rows[span.owner]]:
                seen.add((span.owner, span.negated))
                row = rows[span.owner]
                others = [each for each in self.describer.group(row).tolist() if colors[each] not in ("", colors[row])]
                words[at] = self.describer.color_word(self.rng.choice(others) if span.negated and others else row)
        return words

    def _view(self, parse: Parse, rows: dict[Span, int], sentence: MarkedSentence, row: int) -> np.ndarray | None:
        """[2] a line of sight that this speaker takes in place of the usual one, as some people do."""
        assert parse.target is not None
        kinds = {each.type for each in parse.target.relations}
        to_speaker = {each.type for each in parse.target.relations if any(a.name == SPEAKER for a in each.anchors)}
        if self.room.viewer_position is not None or to_speaker - {"left_of", "right_of"} or len(parse.views) > 1:
            return None
        middle, draw = self.room.centers[self.describer.group(row), :2].mean(axis=0), self.rng.random()
        for view in [each for each in sentence.with_role("relation") if not each.owner and each.anchors[0] in rows]:
            anchor = rows[view.anchors[0]]
            if view.type == "view_facing" and not view.anchors[0].plural and draw < 0.7:
                return self.room.wall_directions[anchor] if draw < 0.5 else unit(self.room.centers[anchor, :2])
            return unit(middle - self.room.centers[anchor, :2]) if view.type == "view_from" and draw < 0.7 else None
        door = entrance(self.room)
        if draw < 0.25 and door is not None and (kinds & set(SIDES) or to_speaker):
            return unit(middle - door)
        return unit(middle) if draw > 0.75 and kinds & set(VIEW_DEPENDENT) else None

    def _meaning(self, line: str, words: dict[int, str], rows: dict[Span, int], sentence: MarkedSentence) -> Parse:
        """The sentence's parse with labels for its nouns, and without what no object stands for."""
        plain = read_marked(line)
        for at, (span, own) in enumerate(zip(plain.spans, sentence.spans, strict=True)):
            is_unnamed = own.target and name_of(own.text) in UNNAMED
            span.text = words.get(at) or (self.room.labels[rows[own]] if own in rows and not is_unnamed else span.text)
            if any(each not in (*rows, THE_SPEAKER) for each in own.anchors):
                span.role = ""
        plain.destination = None
        return build_parse(plain)

    def _target_weights(self, sentence: MarkedSentence, target: Span, is_unnamed: bool) -> np.ndarray:
        is_choice = bool(sentence.with_role("relation") or sentence.with_role("attribute")) and not is_unnamed
        compares = any(
            each.owner is target and (each.negated or RELATIONS[each.type].kind == "ordering")
            for each in sentence.with_role("relation")
        )
        crowded = self.twins > 1 if compares or (is_choice and self.rng.random() < TWINS_SHARE) else self.twins == 1
        weights = self.is_thing * (crowded | is_unnamed) * self.room.sizes.max(axis=1).clip(0.25, 0.7)
        for span in sentence.with_role("relation"):
            if span.owner is target and RELATIONS[span.type].kind == "pair" and not span.negated and span.anchors:
                name = name_of(span.anchors[0].text)
                anchors = np.array(self.room.labels) == name if name in STRUCTURE else self.is_thing
                weights = weights * (0.002 + (self._table(span) * anchors).max(axis=1))
            elif span.owner is target and span.type in ("middle", "end", "alone") and not span.anchors:
                weights = weights * (self.twins > 2)
        return weights * np.where(self.twins > 2, 1, 0.0 if any(each.type == "rank" for each in sentence.spans) else 1)

    def _nearness(self, evidence: Evidence) -> np.ndarray:
        """[R] of two things on one side of an anchor, people mean the nearer."""
        nearness = np.ones(len(evidence.rows))
        for each in evidence.constraints:
            claim = each.claim
            if (
                each.anchors
                and isinstance(claim, Relation)
                and claim.type in _SIDED
                and not claim.negated
                and claim.rank == 1
            ):
                nearness /= (self.describer.pairs.distance[evidence.rows, np.array(each.anchors)[:, 0]] + 0.5) ** 0.5
        return nearness

    def fit(self, line: str) -> Query | None:
        """The written sentence as a query about this room; None where it cannot be made true of one object."""
        sentence = read_marked(line)
        target = next(each for each in sentence.spans if each.target)
        is_unnamed = name_of(target.text) in UNNAMED
        weights, best = self._target_weights(sentence, target, is_unnamed), None
        for _ in range(ATTEMPTS):
            if (row := self._draw(weights) if best is None else best) is None:
                return None
            best, is_second_try = None, best is not None
            if (rows := self._bind(sentence, target, row)) is None:
                continue
            words = self._colors(sentence, rows)
            parse = self._meaning(line, words, rows, sentence)
            assert parse.target is not None
            direction = self._view(parse, rows, sentence, row)
            scorer = ConstraintScorer(self.room, by_geometry, WEIGHTS, parse.views if direction is None else ())
            scorer.view_direction = direction
            evidence = gather(scorer, parse.target, 1.0 * (self.describer.rows == row) + 0.999, 1)
            probs = (evidence.likelihood * self._nearness(evidence)) ** (1 / TEMPERATURE)
            probs, top = probs / probs.sum(), int(probs.argmax())
            is_true = all(each.truth is None or each.truth[top] > TRUE for each in evidence.constraints)
            if probs[top] < SURE or not is_true or not (is_unnamed or evidence.rows[top] in self.describer.group(row)):
                continue
            if evidence.rows[top] != row and (len(rows) > 1 or words) and not is_second_try:
                best = int(evidence.rows[top])  # an ordering has picked another; describe that one
                continue
            ids = [item.id for item in self.room.scene.objects]
            checked = [each.anchors[top] for each in evidence.constraints if each.anchors]
            extra: dict[str, Any] = {
                "target_probs": {
                    ids[each]: prob for each, prob in zip(evidence.rows, probs, strict=True) if prob > 0.01
                },
                "mentioned_ids": [ids[each] for each in rows.values()],
                "relation": next((each.type for each in parse.target.relations), "color"),
            }
            if is_unnamed and "?" not in line:  # put as a question, it asks which thing
                extra["question_kind"] = "which"
            anchors = tuple(ids[each] for each in dict.fromkeys(chain(*checked)) if each != evidence.rows[top])
            text = self._spoken(sentence, words, rows)
            return Query(self.room.scene.scene_id, text, (ids[evidence.rows[top]],), anchors, extra=extra)
        return None

    def _name(self, row: int) -> str:
        """People call an office chair a chair, even where other chairs stand near."""
        label, kind = self.room.labels[row], kind_of(self.room.labels[row])
        head = label.split()[-1]
        wider = head if head != label and kind and kind.parent.endswith(head) else None
        return wider if wider and self.rng.random() < 0.55 else self.describer.name(row)

    def _spoken(self, sentence: MarkedSentence, words: dict[int, str], rows: dict[Span, int]) -> str:
        """The sentence with the room's nouns and colours. A noun that is said again, unmarked, changes with it."""
        names = {label: self._name(row) for row in rows.values() for label in [self.room.labels[row]]}
        renamed: dict[str, str] = {}
        for at, span in enumerate(sentence.spans):
            span.text = words.get(at, span.text).lower()
            if span in rows and _is_movable(span):
                old, new = normalize(span.text), names[self.room.labels[rows[span]]]
                for each in (old.split()[-1], old):
                    renamed |= {each: new, plural(each): plural(new)}
                span.text = plural(new) if is_plural(span.text) else new
        pattern = "|".join(map(re.escape, sorted(renamed, key=len, reverse=True)))
        for span in sentence.spans:
            if renamed and span.role in ("", "relation"):
                span.text = re.sub(rf"\b({pattern})\b", lambda found: renamed[found[0]], span.text)
        spoken = as_command(sentence, self.rng) if self.rng.random() < 0.3 else sentence
        return " ".join(carelessly(spoken, self.rng).text.split())


def _lines(rng: Random) -> Iterator[str]:
    """Written sentences, in some of which a noun after an article is given a colour."""
    while True:
        line = rng.choice(usable_lines("choices" if rng.random() < CHOICES_SHARE else ""))
        yield _NOUN.sub(lambda noun: f"[red]a{noun[1]} " * (rng.random() < COLORED_SHARE) + noun[0], line)


def _renamed(describer: Describer, viewpoint: Viewpoint | None) -> Describer:
    """The room with other names for its things, so that a model learns to go by the links and not by the nouns."""
    scene, rng = describer.room.scene, describer.rng
    labels = dict.fromkeys(item.label for item in scene.objects if item.label not in STRUCTURE)
    names = {label: rng.choice(things()).names[0] for label in labels}
    objects = [replace(item, label=names.get(item.label, item.label)) for item in scene.objects]
    return Describer(CanonicalScene(replace(scene, objects=objects), viewpoint), describer.colors, rng)


def taught(seed: int | str, count: int, scene: Scene | None = None) -> list[tuple[Scene, Query]]:
    """Up to `count` written sentences, fitted to the room of this seed or to a labelled `scene`.

    Each query's `target_probs` are the verifier's probabilities, by id.
    """
    describer, viewpoint = furnished(seed) if scene is None else (given(scene, seed), None)
    if scene is None and describer.rng.random() < FOREIGN_SHARE:
        describer = _renamed(describer, viewpoint)
    if not describer.things:
        return []
    teacher = Teacher(describer, true_colors=scene is None)
    rows: list[tuple[Scene, Query]] = []
    for _, line in zip(range(4 * count), _lines(describer.rng), strict=False):
        if len(rows) < count and (query := teacher.fit(line)):
            rows.append((describer.room.scene, replace(query, viewpoint=viewpoint)))
    return rows
