from random import Random

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from quatrope.hub_datasets.synthetic.furniture import blocks_of
from quatrope.propose.patches import describe_patches
from quatrope.propose.rendering import Camera, Discs, render
from quatrope.propose.segmenter import Segmenter
from quatrope.propose.surface import Surfels, to_patches, to_surfels
from quatrope.scenes.catalog import catalog
from quatrope.training.launch import run
from quatrope.training.recipe import load_recipe


@given(seed=st.integers(0, 1000))
def test_normals_are_those_of_the_plane(seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    surfels = to_surfels(rng.uniform(0, 0.6, (900, 2)) @ axes[:2] + rng.normal(0, 1e5, 3), None)[0]
    assert np.abs(surfels.normals @ axes[2]).min() > 0.99 and 0.25 < surfels.areas.sum() < 0.6


def test_patches_stop_at_an_edge_and_at_a_change_of_colour():
    grid = np.mgrid[0.01:1:0.02, 0.01:1:0.02].reshape(2, -1).T
    points = np.vstack([np.insert(grid, 2, 0, axis=1), np.insert(grid, 1, 0, axis=1)])
    surfels, owners = to_surfels(points, np.where(points[:, :1] > 0.5, (200, 30, 30), (200, 200, 200)))
    labels, parts = to_patches(surfels)[owners], 2 * (points[:, 2] > 0) + (points[:, 0] > 0.5)
    votes = np.bincount(labels * 4 + parts, minlength=4 * labels.max() + 4).reshape(-1, 4)
    assert len(votes) < 40 and votes.max(axis=1).sum() > 0.95 * len(points)


@given(swap=st.booleans(), x=st.sampled_from([1, -1]), y=st.sampled_from([1, -1]))
def test_mapping_patches_is_describing_the_mapped_surface(swap, x, y):
    rng, axes, scale = np.random.default_rng(0), [1, 0, 2] if swap else [0, 1, 2], np.array([x, y, 1])
    surfels = to_surfels(rng.uniform(0, 0.4, (300, 3)), rng.uniform(0, 255, (300, 3)))[0]
    labels = to_patches(surfels)
    points, normals = (each[:, axes] * scale for each in (surfels.points, surfels.normals))
    expected = describe_patches(Surfels(points, normals, surfels.colors, surfels.areas, surfels.edges), labels)
    for name, values in vars(describe_patches(surfels, labels).mapped(swap, scale)).items():
        np.testing.assert_allclose(values, getattr(expected, name), atol=1e-9, err_msg=name)


def test_the_near_disc_hides_the_far_one_and_right_is_right():
    points = np.array([[2.0, 0, 1], [3.0, 0, 1], [2.0, -0.8, 1.8]])
    discs = Discs(points, np.tile([1.0, 0, 0], (3, 1)), 255 * np.eye(3), np.array([0.1, 0.6, 0.1]))
    colors, shown = render(discs, Camera.looking(np.array([0, 0, 1.0]), np.array([1.0, 0, 0]), 90), 101)
    assert (shown[50, 50], shown[50, 57], shown[30, 70], shown[0, 0]) == (0, 1, 2, -1)
    np.testing.assert_allclose(colors[50, 50], (255, 0, 0))


def test_every_kind_has_a_shape_of_about_its_size():
    for kind in catalog().values():
        spans = np.array([block.spans for block in blocks_of(kind.label, kind.size, Random(0))])
        assert spans.min() > -0.7 and spans.max() < 2, kind.label


def test_the_recipe_trains_and_saves_a_segmenter(tmp_path):
    settings = {"steps": 8, "validation_rows": 1, "threads": 1, "batch_size": 1, "save_every": 4, "precision": "fp32"}
    settings |= {"config": {"hidden_size": 32, "num_layers": 2}, "learning_rate": 0.01}
    start, end = (
        run(load_recipe("segmenter", settings | {"out": str(tmp_path / str(steps)), "steps": steps}))
        for steps in (1, 8)
    )
    assert end["validation_loss"] < start["validation_loss"]
    saved = load_file(tmp_path / "8/model.safetensors")
    assert torch.equal(Segmenter.from_pretrained(tmp_path / "8").classifier.weight, saved["classifier.weight"])
