import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from quatrope import Scene, Viewpoint
from quatrope.hub_datasets.synthetic.samples import furnished
from quatrope.language.names import ALIKE, BROADER, SYNONYM, match
from quatrope.relations import INVERSE, PAIR_RELATIONS, degree, rank_probability
from quatrope.scenes.canonical import CanonicalScene
from quatrope.scenes.catalog import catalog, normalize, plural
from quatrope.scenes.pairs import Pairs


def holds(room, relation, target, anchor, viewpoint=None):
    scene = Scene.from_dict(room)
    return (
        degree(
            relation,
            Pairs.of(CanonicalScene(scene, viewpoint), np.array(scene.row(target)), np.array(scene.row(anchor))),
        )
        > 0.4
    )


@pytest.mark.parametrize(
    ("relation", "true", "false", "anchor"),
    [
        ("on", "monitor", "bin", "desk"),
        ("on", "window", "door", "wall-e"),
        ("supporting", "table-1", "desk", "lamp-2"),
        ("under", "desk", "chair-1", "monitor"),
        ("above", "lamp-1", "lamp-2", "desk"),
        ("left_of", "chair-1", "bin", "desk"),
        ("right_of", "table-1", "table-2", "sofa"),
        ("front_of", "table-2", "table-1", "sofa"),
        ("proximity", "chair-2", "chair-3", "window"),
    ],
)
def test_relations_in_the_example_room(room, relation, true, false, anchor):
    assert holds(room, relation, true, anchor) and not holds(room, relation, false, anchor)


def test_a_viewpoint_comes_before_a_front_and_a_front_before_the_room(room):
    room["objects"][7]["facing"] = np.pi / 2
    assert holds(room, "right_of", "chair-1", "desk")
    assert holds(room, "left_of", "chair-1", "desk", Viewpoint((2.3, 1, 1.6)))


@given(st.integers(0, 10_000))
def test_degrees_are_bounded_and_inverses_agree(seed):
    pairs = furnished(seed)[0].pairs
    for relation in set(PAIR_RELATIONS) - {"between"}:
        assert degree(relation, pairs).min() >= 0 and degree(relation, pairs).max() <= 1
    for relation in ("above", "on", "inside", "proximity", "against"):
        np.testing.assert_allclose(degree(relation, pairs), degree(INVERSE[relation], pairs).T, atol=1e-9)
    assert (np.minimum(degree("left_of", pairs), degree("right_of", pairs)) < 0.4).all()


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(0, 1)), min_size=2, max_size=5), st.integers(1, 3))
def test_rank_probability_agrees_with_counting_every_case(rows, rank):
    values, weights = np.array(rows).T
    ahead = expit(values[1:] - values[0]) * weights[1:]
    cases = itertools.product((0, 1), repeat=len(ahead))
    expected = sum(np.where(case, ahead, 1 - ahead).prod() for case in cases if sum(case) == rank - 1)
    assert rank_probability(values, weights, rank)[0] == pytest.approx(expected)


def test_names_match_through_plurals_synonyms_kinds_and_slips():
    assert all(normalize(plural(kind.label)) == label for label, kind in catalog().items())
    assert normalize("Office_Chairs 2") == normalize("officeChair") == "office chair"
    assert match("couch", "sofa") == match("bin", "trash can") == SYNONYM
    assert (
        min(match("chair", "armchair"), match("pilow", "pillow"), match("flux capacitor", "flux capacitor")) >= BROADER
    )
    assert match("book", "bookshelf") < ALIKE and match("piano", "sofa") == 0
