"""Scenes from raw scans: a file, points, or RGB-D frames. torch is imported only once there is work for it."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..scenes.arrays import instance_members, objects_from_members, picture_cloud
from ..scenes.boxes import robust_extent
from ..scenes.catalog import normalize
from ..scenes.formats.rgbd import scan_from_frames
from ..scenes.formats.scans import read_scan, scan_format
from ..scenes.frames import Frame, FrameOptions, report_inferred
from ..scenes.scan import Photo, Scan, to_array, to_points, to_rgb
from ..scenes.scene import Cloud, Scene, SceneObject
from ..scenes.validation import ObjectId, to_label
from ..utils.errors import InputError, located
from .cache import cached_scene
from .upright import find_frame

MAX_LABELS = 2000
HIGH_ROOM = 3.8  # metres; a higher scan may be a hall or a house, or a room at the wrong scale
# Takes a cloud in metres with z up, and finds its objects in the same frame.
Detector = Callable[[Cloud], Sequence[SceneObject]]


@dataclass(frozen=True)
class ScanOptions:
    """How to turn a scan into a scene.

    Attributes:
        frame: what the user says of the file's axes and units.
        names: whether to name the objects, which needs the image-text model.
        labels: the names to choose among; by default, the catalogue's.
        detector: finds the objects, in place of the built-in proposer.
    """

    frame: FrameOptions = field(default_factory=FrameOptions)
    names: bool = True
    labels: Iterable[str] | str | None = None
    detector: Detector | None = None

    def __post_init__(self) -> None:
        if self.labels is not None:
            given = self.labels.split(",") if isinstance(self.labels, str) else self.labels
            labels = {normalize(label): label for label in reversed([to_label(each, "a label") for each in given])}
            labels.pop("", None)
            if not 0 < len(labels) <= MAX_LABELS:
                raise InputError(f"labels must be 1 to {MAX_LABELS:,} names, such as chair,table,forklift")
            if not self.names:
                raise InputError("labels are the names to choose among, so they do not go with --no-names")
            self.__dict__["labels"] = tuple(sorted(labels.values()))

    @property
    def vocabulary(self) -> tuple[str, ...]:
        return tuple(self.labels or ())


def _upright_photo(photo: Photo, frame: Frame) -> Photo:
    pose = np.eye(4)
    pose[:3] = frame.rotation @ photo.pose[:3] * (1, 1, 1, frame.scale)
    return replace(photo, pose=pose, depth=photo.depth if frame.scale == 1 else photo.depth * frame.scale)


def _frame_of(scan: Scan, options: ScanOptions) -> Frame:
    cameras = np.array([-photo.pose[:3, 1] for photo in scan.photos]) if scan.photos else None
    scale = options.frame.scale or (1.0 if scan.photos else None)  # depth images have their units

    def recognised(frame: Frame) -> float:
        from .scale import recognition

        return recognition(scan, frame)

    frame, guessed = find_frame(
        scan.points, options.frame.up, scale, hint=scan.up, camera_ups=cameras, recognition=recognised
    )
    if scale is None and (guessed or robust_extent(scan.points @ frame.rotation[2]) * frame.scale > HIGH_ROOM):
        from .scale import checked_scale

        frame = replace(frame, scale=checked_scale(scan, frame, guessed))
    return frame.with_handedness(options.frame.left_handed)


def scene_from_scan(
    scan: Scan, scene_id: str, options: ScanOptions, masks: np.ndarray | None = None, **columns: Any
) -> Scene:
    """Stand a scan upright, find its objects unless they are given, and name those that have no label.

    Args:
        masks: [N, P], in place of the scan's `instances`.
        columns: what is known of each instance, for `objects_from_members`.
    """
    finite = np.isfinite(scan.points).all(axis=1)
    if not finite.any():
        raise InputError("the scan has no points, and so no objects")
    instances, members = scan.instances if masks is None else masks, None
    if instances is not None and options.detector is None:
        members = instance_members(instances, finite)
    scan = replace(scan, points=scan.points[finite], colors=None if scan.colors is None else scan.colors[finite])
    frame = _frame_of(scan, options)
    report_inferred(scene_id, frame, options.frame)
    cloud = Cloud(frame.points_from_file(scan.points), scan.colors)
    photos = [_upright_photo(photo, frame) for photo in scan.photos]

    if options.detector is not None:
        objects = list(options.detector(cloud))
    elif members is None:
        from .proposer import propose

        objects = propose(cloud, photos, options.vocabulary, options.names)
    else:
        objects = objects_from_members(cloud, members, **columns)
        # An object with features is for a model that reads those in place of a label.
        nameless = [row for row, item in enumerate(objects) if not item.label and not item.features]
        if options.names and nameless:
            from .instances import name_instances

            masks_of = list(members.values())
            names = name_instances(cloud, [masks_of[row] for row in nameless], photos, options.vocabulary)
            for row, fields in zip(nameless, names, strict=True):
                objects[row] = replace(objects[row], **fields)
    encoder = None
    if any(item.appearance for item in objects) and options.detector is None:
        from ..language.image_text import ENCODER

        encoder = ENCODER
    return Scene(scene_id, objects, frame, picture_cloud(cloud), encoder, keeps_frame=True)


def read_scan_scene(path: Path, options: ScanOptions) -> Scene:
    """The scene of a scan's file or folder, from the cache where it has been made before."""
    named = path.resolve().parent if path.name.lower() == "transforms.json" else path
    scene_id = named.resolve().name if named.is_dir() else named.stem

    # The cache knows the code of our own readers. That of a user's may change, so it is known by what it has read.
    theirs = None if scan_format(path).is_built_in else read_scan(path)

    def make() -> Scene:
        scan = theirs or read_scan(path)
        with located(path):
            return scene_from_scan(scan, scene_id, options)

    if options.detector is not None:
        return make()
    digest = theirs and hashlib.sha256(pickle.dumps(theirs)).hexdigest()
    scene = cached_scene(path, (astuple(options.frame), options.names, options.vocabulary, digest), make)
    report_inferred(scene_id, scene.frame, options.frame)  # a scene from the cache has not been reported yet
    return replace(scene, scene_id=scene_id)


def scene_from_points(
    points: Any,
    instances: Any = None,
    labels: Sequence[str] | Mapping[int, str] | None = None,
    *,
    colors: Any = None,
    ids: Sequence[ObjectId] | None = None,
    scores: Any = None,
    features: Any = None,
    detector: Detector | None = None,
    scene_id: str = "scene",
    up: str | None = None,
    scale: float | None = None,
    left_handed: bool = False,
    names: bool = True,
    vocabulary: Iterable[str] | None = None,
) -> Scene:
    """Make a scene from a point cloud, with or without its instances.

    Args:
        points: [P, 3]. Those that are not finite, which scanners write for a miss, are left out.
        instances: an id for each point [P], negative for none; or masks [N, P]. Without them, `detector` finds the
            objects, and by default that is the built-in proposer.
        labels: one for each instance, in the order of the masks or of rising ids; or a map from an id to its label.
        colors: [P, 3] RGB, from 0 to 1 or to 255.
        ids, scores, features: one for each instance, in the same order as `labels`.
        detector: takes a `Cloud`, and gives its `SceneObject`s.
        scene_id: the id that the scene gets.
        up, scale, left_handed: as for `read_scenes`.
        names: whether to name the objects that have no label, which downloads an image-text model.
        vocabulary: the names to choose among. Without `instances`, `labels` means the same.

    Returns:
        The scene, in metres with z up. Its answers are in the points' own axes and units.

    Example:
        >>> import quatrope
        >>> points = [[0, 0, 0], [2, 1, 0.8], [3, 0, 0], [3.5, 0.5, 0.9]]
        >>> scene = quatrope.scene_from_points(points, [0, 0, 1, 1], ["desk", "chair"], up="z", scale=1)
        >>> scene.objects[1].label, scene.objects[1].size
        ('chair', (0.5, 0.5, 0.9))
    """
    points = to_points(points)
    if instances is None and vocabulary is None and names and not isinstance(labels, Mapping):
        vocabulary = labels
    scan = Scan(points, None if colors is None else to_rgb(colors, len(points)))
    masks = None if instances is None else to_array(instances, "instances")
    options = ScanOptions(FrameOptions(up, scale, left_handed), names, vocabulary, detector)
    return scene_from_scan(scan, scene_id, options, masks, labels=labels, ids=ids, scores=scores, features=features)


def scene_from_frames(
    colors: Any,
    depths: Any,
    poses: Any,
    intrinsics: Any,
    *,
    scene_id: str = "scene",
    names: bool = True,
    labels: Iterable[str] | None = None,
    detector: Detector | None = None,
    **frame: Any,
) -> Scene:
    """A scene from an RGB-D camera's frames. The objects are named from the photographs.

    Args:
        colors: F images [H, W, 3], as a list or stacked; arrays, tensors or PIL images.
        depths: F images [h, w] of the same views: integers in mm, or floats in metres. 0 or NaN is no depth.
        poses: F matrices [4, 4], camera to world in metres, with x right, y down and z ahead. A frame whose pose is
            None or not finite is skipped.
        intrinsics: one matrix [3, 3], or one for each frame, in pixels of the colours or of the depths.
        scene_id: the id that the scene gets.
        names, labels, detector: as for `read_scenes`.
        frame: `up`, `scale` and `left_handed`, as for `read_scenes`.

    Returns:
        The scene. Its answers are in the poses' frame.

    Example:
        >>> import numpy as np, quatrope
        >>> color, depth = np.full((120, 160, 3), 200, np.uint8), np.full((120, 160), 2.0)
        >>> pose = np.diag([1.0, -1, -1, 1])  # looking down
        >>> pose[2, 3] = 2
        >>> def detector(cloud):  # leave it out to use the built-in proposer
        ...     return [quatrope.SceneObject(0, cloud.points.mean(0), np.ptp(cloud.points, axis=0), "floor")]
        >>> intrinsics = [[200, 0, 80], [0, 200, 60], [0, 0, 1]]
        >>> scene = quatrope.scene_from_frames([color], [depth], [pose], intrinsics, detector=detector, up="z")
        >>> scene.objects[0].label
        'floor'
    """
    settings = ScanOptions(FrameOptions(**frame), names, labels, detector)
    return scene_from_scan(scan_from_frames(colors, depths, poses, intrinsics), scene_id, settings)
