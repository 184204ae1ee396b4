from collections import Counter

import numpy as np
import pytest

from quatrope import Scene
from quatrope.hub_datasets.synthetic import generate
from quatrope.hub_datasets.synthetic.questions import captions, groundings, questions, templates
from quatrope.hub_datasets.synthetic.samples import given
from quatrope.hub_datasets.synthetic.teacher import Teacher, taught
from quatrope.language.questions import QUESTION_KINDS
from quatrope.relations import CORE_RELATIONS
from quatrope.scenes.canonical import CanonicalScene
from quatrope.scenes.pairs import Pairs


@pytest.fixture(scope="module")
def many():
    return [sample for seed in range(150) for sample in generate(seed, 8)]


def test_a_seed_gives_the_same_rooms_in_another_process(program):
    script = "from quatrope.hub_datasets.synthetic import generate\n"
    script += "print([(each.scene, each.query) for each in generate(3)])"
    expected = str([(each.scene, each.query) for each in generate(3)])
    assert program("python", "-c", script, PYTHONHASHSEED="7").strip() == expected


def test_it_covers_the_relations_and_kinds_of_sentence(many):
    said = Counter(relation.type for each in many for relation in each.description.parse.target.relations)
    # What is surrounded seldom has a twin to be told from.
    rare = [each for seed in range(20) for each in generate(seed, relations=["surrounded_by"])]
    said += Counter(each.query.extra["relation"] for each in rare)
    assert set(said) >= {*CORE_RELATIONS, "closest", "farthest", "largest", "corner", "middle", "center"}
    assert len({item.label for each in many for item in each.scene.objects}) > 300
    targets = [each.description.parse.target for each in many]
    for kind in (
        lambda t: t.name == "object",
        lambda t: t.plural,
        lambda t: t.attributes,
        lambda t: len(t.relations) > 1,
    ):
        assert sum(map(bool, map(kind, targets))) > 10
    assert all(len(each.query.target_ids) > 1 for each in many if each.description.parse.target.plural)


def test_the_closest_is_the_closest_to_the_recorded_anchor():
    for sample in (each for seed in range(40) for each in generate(seed, relations=["closest"], unnamed=0, plural=0)):
        layout, target, anchor = CanonicalScene(sample.scene), sample.query.target_ids[0], sample.query.anchor_ids[0]
        rivals = layout.groups[layout.labels[target]]
        assert rivals[Pairs.of(layout, rivals, np.array(anchor)).distance.argmin()] == target


def test_questions_captions_and_absent_things():
    asked = [row for seed in range(400) for row in questions(seed, 8)]
    assert {query.extra["relation"] for _, query in asked} == set(templates(held_out=False)) - {"describe"}
    assert {query.extra["question_kind"] for _, query in asked} == set(QUESTION_KINDS) - {"describe"}
    assert not any(set(lines) & set(templates(False)[kind]) or not lines for kind, lines in templates(True).items())
    assert all(
        int(query.extra["answers"][0]) == len(query.target_ids)
        for _, query in asked
        if query.extra["relation"] == "count"
    )
    assert all(f"<OBJ{query.target_ids[0]:03d}>" in query.extra["answers"][0] for _, query in captions(1, 4))
    assert {min(len(query.target_ids), 2) for seed in range(40) for _, query in groundings(seed, 4)} == {0, 1, 2}


def test_it_describes_a_users_room_by_its_own_ids(room):
    scene = Scene.from_dict({"objects": [each | {"color": None} for each in room["objects"]]})
    queries = [each.query for each in generate(0, 30, scene=scene)]
    assert len(queries) > 20
    assert all(each in scene for query in queries for each in query.target_ids + query.anchor_ids)


def test_a_written_sentence_is_made_true_of_a_room(room):
    scene = Scene.from_dict(room)
    layout, teacher = CanonicalScene(scene), Teacher(given(scene, 0), true_colors=False)
    line = "two [kettles]1*, and i want the kettle [farthest from]farthest(1,2) the [oven]2"
    queries = list(filter(None, (teacher.fit(line) for _ in range(20))))
    assert len({query.target_ids for query in queries}) > 2
    for query in queries:
        target, anchor = scene.row(query.target_ids[0]), scene.row(query.anchor_ids[0])
        rivals = layout.groups[layout.labels[target]]
        assert "kettle" not in query.text and "oven" not in query.text and len(rivals) > 1
        if len(layout.groups[layout.labels[anchor]]) == 1:
            assert rivals[Pairs.of(layout, rivals, np.array(anchor)).distance.argmax()] == target


def test_the_teacher_favours_its_target_and_repeats_itself():
    rows = [row for seed in range(20) for row in taught(seed, 8)]
    assert len(rows) > 140 and [query.text for _, query in taught(0, 8)] == [query.text for _, query in rows[:8]]
    for _, query in rows:
        probs = query.extra["target_probs"]
        assert max(probs, key=probs.get) == query.target_ids[0] and 0.5 < sum(probs.values()) < 1.001
