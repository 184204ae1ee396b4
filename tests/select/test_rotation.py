import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from quatrope import QuatRoPEConfig
from quatrope.select.rotation import frequencies, joined, rotate, rotations, wave_vectors

points = st.tuples(*[st.floats(-8, 8)] * 3)


def turned(config, vector, point):
    return rotate(torch.tensor(vector).view(1, 1, -1), joined(rotations(config, torch.tensor([point]))))[0, 0].numpy()


def quaternion(axis, angle):
    return Rotation.from_quat([*np.eye(3)[axis] * np.sin(angle / 2), np.cos(angle / 2)])


@pytest.mark.parametrize("encoding", ["plane_wave", "mrope"])
@given(point=points)
def test_a_wave_is_a_quaternion_turn_about_one_axis(encoding, point):
    config = QuatRoPEConfig(position_encoding=encoding)
    vector = np.random.default_rng(0).normal(size=(2, config.num_waves))
    angles = wave_vectors(config).double().numpy() @ point
    expected = [quaternion(2, angle).apply([x, y, 0])[:2] for angle, (x, y) in zip(angles, vector.T, strict=True)]
    np.testing.assert_allclose(turned(config, vector.flatten(), point), np.array(expected).T.flatten(), atol=1e-4)


@pytest.mark.parametrize(("encoding", "count"), [("slides", 8), ("trans_additive", 42), ("official", 1)])
@given(point=points)
def test_the_published_rotations_are_qz_qy_qx(encoding, count, point):
    config = QuatRoPEConfig(position_encoding=encoding)
    rates = [10000 ** (-3 / 128)] if encoding == "official" else frequencies(config, count).tolist()
    vector = np.random.default_rng(0).normal(size=(3, count))
    x, y, z = point
    expected = [
        (quaternion(2, z * rate) * quaternion(1, y * rate) * quaternion(0, x * rate)).apply(each)
        for rate, each in zip(rates, vector.T, strict=True)
    ]
    np.testing.assert_allclose(turned(config, vector.flatten(), point), np.array(expected).T.flatten(), atol=1e-4)


def term(config, first, second):
    query, key = np.random.default_rng(1).normal(size=(2, 24))
    return turned(config, query, list(first)) @ turned(config, key, list(second))


@given(points, points, points)
def test_the_default_term_depends_only_on_the_offset(first, second, shift):
    config = QuatRoPEConfig()
    assert term(config, np.add(first, shift), np.add(second, shift)) == pytest.approx(
        term(config, first, second), abs=1e-3
    )


def test_the_default_term_depends_on_each_axis_and_tells_them_apart():
    terms = [term(QuatRoPEConfig(), offset, np.zeros(3)) for offset in np.vstack([np.zeros(3), np.eye(3)])]
    assert np.diff(np.sort(terms)).min() > 0.01


def test_the_official_vector_is_blind_to_x():
    config = QuatRoPEConfig(position_encoding="official")
    np.testing.assert_allclose(turned(config, [1.0, 0, 0], (1, 2, 0.5)), turned(config, [1.0, 0, 0], (-7, 2, 0.5)))


def test_the_inverse_undoes_a_turn_and_autocast_leaves_angles_alone():
    config, centers, vectors = QuatRoPEConfig(), torch.randn(5, 3) * 20, torch.randn(5, 2, 24)
    with torch.autocast("cpu", torch.bfloat16):
        rotation = joined(rotations(config, centers))
        back = rotate(rotate(vectors, rotation), rotation, inverse=True)
    assert torch.equal(rotation, joined(rotations(config, centers)))
    torch.testing.assert_close(back, vectors)
