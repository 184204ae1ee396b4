import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from quatrope import Scene
from quatrope.hub_datasets.synthetic.samples import furnished
from quatrope.object_inputs import described, name_fits
from quatrope.scenes.canonical import CanonicalScene
from quatrope.select.cues import CUE_SIZE, READ, mention_cues


def cues_for(room, names, shown):
    return mention_cues(room, shown, np.array([name_fits(room, name, True) for name in names]))


def test_a_cue_is_the_relation_to_what_is_named(room):
    layout = CanonicalScene(Scene.from_dict(room))
    cues = cues_for(layout, ["desk", "table"], np.arange(len(layout)))
    lamps = [layout.scene.row(each) for each in ("lamp-1", "lamp-2")]
    assert cues.shape == (len(layout), 2, CUE_SIZE)
    assert (cues[lamps][..., READ.index("on")] > 1).tolist() == [[True, False], [False, True]]


@given(st.integers(0, 10_000))
def test_cues_depend_neither_on_the_order_nor_on_what_else_is_shown(seed):
    scene, rng = furnished(seed)[0].room.scene, np.random.default_rng(seed)
    order = rng.permutation(len(scene.objects))
    room, shuffled = CanonicalScene(scene), CanonicalScene(Scene("shuffled", [scene.objects[row] for row in order]))
    names, some = rng.choice(room.labels, 3), np.arange(len(room))[::3]
    whole = cues_for(room, names, np.arange(len(room)))
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(cues_for(shuffled, names, some), whole[order[some]], atol=1e-3)
    np.testing.assert_allclose(described(shuffled, np.arange(len(room)), True), described(room, order, True), atol=1e-3)
