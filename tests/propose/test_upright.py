import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from quatrope import InputError
from quatrope.propose.upright import find_frame
from quatrope.scenes.boxes import turn
from quatrope.scenes.frames import UP_AXES, Frame

# The lowest corner and the size of a sofa, a cabinet, a desk and two seats, in a room of 4.6 x 3.8 m.
FURNITURE = [
    ((0.4, 0.2, 0), (2.0, 0.9, 0.8)),
    ((3.7, 0.4, 0), (0.6, 1.0, 1.8)),
    ((1.6, 2.9, 0), (1.4, 0.7, 0.75)),
    ((0.7, 2.7, 0), (0.5, 0.5, 0.45)),
    ((3.3, 2.7, 0), (0.5, 0.5, 0.45)),
]


def faces(rng, low, size, sides, density=200):
    """Points on a box. Sides 0 to 2 are its low faces along x, y and z, and 3 to 5 its high ones."""
    parts = []
    for side in sides:
        points = rng.random((int(density * np.prod(size) / size[side % 3]), 3))
        points[:, side % 3] = side // 3
        parts.append(points * size + low)
    return np.vstack(parts)


def scan(size=(4.6, 3.8, 2.6), furniture=FURNITURE, ceiling=False, seed=0):
    rng = np.random.default_rng(seed)
    shell = faces(rng, (0, 0, 0), size, range(5 + ceiling))
    for low, extent in furniture:
        shell = shell[~((shell >= low) & (shell <= np.add(low, extent))).all(axis=1)]
    points = np.vstack([shell, *(faces(rng, *box, (0, 1, 3, 4, 5)) for box in furniture)])
    return points + rng.normal(0, 0.004, points.shape)


def leaning(degrees, up="z", towards=0.9):
    return Frame(up, 1, tuple(turn((np.radians(degrees), 0, 0), towards)))


def degrees_off(frame, rotation):
    return np.degrees(np.arccos(min(frame.rotation[2] @ rotation[2], 1)))


@pytest.mark.parametrize("ceiling", [False, True])
@pytest.mark.parametrize("up", UP_AXES)
def test_each_axis_is_found_without_a_tilt(up, ceiling):
    assert find_frame(Frame(up).points_to_file(turn(scan(ceiling=ceiling), 0.4))) == (Frame(up), False)


@pytest.mark.parametrize("towards", [0, 0.9, np.pi / 2])
@pytest.mark.parametrize(("up", "degrees"), [("z", 3), ("z", 10), ("z", 17), ("z", 30), ("z", 45), ("y", 15)])
def test_a_lean_is_levelled_and_headings_are_kept(up, degrees, towards):
    true = leaning(degrees, up, towards)
    frame, guessed = find_frame(true.points_to_file(scan()))
    assert (frame.up, frame.scale, guessed) == (up, 1, False)
    np.testing.assert_allclose(frame.tilt, true.tilt, atol=0.005)


def test_a_slight_lean_is_left_alone():
    assert find_frame(leaning(1.2).points_to_file(scan()))[0] == Frame()


@pytest.mark.parametrize("seed", range(12))
def test_any_rotation_origin_and_unit(seed):
    rng = np.random.default_rng(seed)
    room = scan((rng.uniform(4.6, 7), rng.uniform(3.8, 6), rng.uniform(2.3, 3)), ceiling=seed % 2, seed=seed)
    rotation, scale = Rotation.random(random_state=rng).as_matrix(), (1, 0.01, 0.001)[seed % 3]
    points = room @ rotation / scale + rng.uniform(-5e6, 5e6, 3)
    frame, guessed = find_frame(points)
    assert degrees_off(frame, rotation) < 0.5 and (frame.scale, guessed) == (scale, False)
    assert find_frame(points)[0] == frame


def hard_rooms():
    room, closed = scan(), scan(ceiling=True)
    return {
        "taller than wide": scan((1.5, 1.9, 2.6), [((0, 0, 0), (0.6, 0.9, 0.85)), ((1, 1.2, 0), (0.4, 0.7, 0.45))]),
        "ghosts": np.vstack([room, room[(room[:, 0] < 2) & (room[:, 2] < 0.8)][::5] * (1, 1, -1)]),
        "strays": np.vstack([room, np.random.default_rng(0).normal(0, 300, (50, 3))]),
        "low": room[room[:, 2] < 1.1],
        "ten rooms": np.vstack([np.add(room, (5 * (at % 5), 4 * (at // 5), 0)) for at in range(10)]),
        "three storeys": np.vstack([np.add(closed, (0, 0, 2.8 * at)) for at in range(3)]),
    }


@pytest.mark.parametrize("name", hard_rooms())
def test_hard_rooms(name):
    points = hard_rooms()[name]
    assert find_frame(points) == (Frame(), False)
    true = leaning(17)
    assert degrees_off(find_frame(true.points_to_file(points))[0], true.rotation) < 1


def test_the_users_flags_are_obeyed():
    assert find_frame(scan(), "-z", 0.5) == (Frame("-z", 0.5), False)
    true = leaning(28, "x")
    assert degrees_off(find_frame(true.points_to_file(scan()), "x")[0], true.rotation) < 0.5
    with pytest.raises(InputError, match="up must be one of"):
        find_frame(scan(), "w")
    with pytest.raises(InputError, match="must be positive"):
        find_frame(scan(), scale=0)


def test_a_doubt_is_refused_unless_the_format_or_the_cameras_settle_it():
    cube = faces(np.random.default_rng(0), (0, 0, 0), (3, 3, 3), range(6))
    assert find_frame(cube)[0] == Frame()
    assert find_frame(cube, hint="y")[0] == Frame("y")
    rotation = Rotation.align_vectors([(1, 1, 1)], [(0, 0, 1)])[0].as_matrix()
    with pytest.raises(InputError, match="--up"):
        find_frame(cube @ rotation)
    cameras = np.array([(0.5, 0, 1), (0, 0.5, 1), (-0.3, 0, 1), (np.nan,) * 3]) @ rotation
    assert degrees_off(find_frame(cube @ rotation, camera_ups=cameras)[0], rotation) < 0.5


def test_plain_evidence_overrules_the_format_and_a_sideways_phone():
    room = turn(scan(), 0.4)
    assert find_frame(room, hint="y")[0] == Frame()
    assert find_frame(room, camera_ups=np.array([(1, 0, 0), (0.7, 0.7, 0), (0, 1, 0)]))[0] == Frame()


@pytest.mark.parametrize("unit", [3.6, 2.0, 0.3048, 0.0254, 40])
def test_a_size_that_is_no_rooms_gives_a_guess(unit):
    frame, guessed = find_frame(scan() / unit)
    assert guessed and frame.scale == pytest.approx(unit, rel=0.03)


def test_clouds_with_nothing_to_go_by():
    rng = np.random.default_rng(0)
    few = Frame("x").points_to_file(scan()[::30])
    assert find_frame(few) == (Frame(), False) and find_frame(few, hint="y")[0] == Frame("y")
    floor, line = rng.random((3000, 3)) * (4, 4, 0), rng.random((3000, 1)) * (4, 0, 0)
    for points in (rng.random((5000, 3)) * 3, floor, line, np.ones((2000, 3)), np.ones((1, 3))):
        assert find_frame(points) == (Frame(), False)
