import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from quatrope.scenes.boxes import heading
from quatrope.scenes.camera import HEIGHTS, LETTER_WIDTH, Camera, label_shifts


@given(st.integers(0, 1000), st.floats(0, 7))
def test_all_that_is_to_be_seen_is_in_view_and_no_two_labels_overlap(seed, angle):
    points = np.random.default_rng(seed).normal(size=(30, 3))
    camera = Camera.on(points[0], points[0] + 1.25 * (points[:4] - points[0]), heading(angle))
    assert np.allclose(camera.project(points[0]), 0) and all(camera.project(each) is not None for each in points[:4])
    shifts = label_shifts(camera, [(point, "chair", 14) for point in points])
    assert shifts[0] is not None
    placed = [
        camera.project(point) * HEIGHTS[:, None] + shift for point, shift in zip(points, shifts, strict=True) if shift
    ]
    for first, second in itertools.combinations(placed, 2):
        assert (np.abs(first - second) >= (5 * 14 * LETTER_WIDTH, 14)).any(axis=1).all()
