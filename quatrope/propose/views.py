"""The pictures in which objects are looked at: renders aimed at them, or crops of the scan's own photographs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from ..scenes.boxes import heading
from ..scenes.scan import Photo
from .rendering import Camera, Discs, render
from .rooms import Room
from .surface import means, voxel_numbers

SIZE = 224
MAP_SIZE = 56
PREVIEW = 28  # pixels across the trial renders by which a camera is placed
HEADINGS = 12
FINE, COARSE = 0.012, 0.09  # metres between the discs of a render, and of a trial one
STRIDE = 6  # a photograph's pixels are matched to patches at every so many


@dataclass(frozen=True)
class View:
    """`image` is [SIZE, SIZE, 3] uint8, and `patches` [MAP_SIZE, MAP_SIZE] the patch that each part shows, or -1."""

    image: np.ndarray
    patches: np.ndarray


class Renderer:
    """Draws a room from where each object is seen best."""

    def __init__(self, room: Room) -> None:
        surfels, numbers = room.surfels, voxel_numbers(room.points, FINE)
        points, owners = means(numbers, room.points), np.empty(numbers.max() + 1, int)
        owners[numbers] = room.owners
        spacing = KDTree(points, balanced_tree=False).query(points, [min(7, len(points))])[0][:, 0]
        colors = np.full(points.shape, 200.0) if room.colors is None else means(numbers, room.colors)
        radii = 0.9 * spacing.clip(FINE, max(0.1, 1.5 * np.median(spacing)))
        self.fine, self.fine_patches = Discs(points, surfels.normals[owners], colors, radii), room.numbers[owners]
        rows = np.unique(voxel_numbers(surfels.points, COARSE), return_index=True)[1]
        few = surfels.points[rows]
        self.coarse = Discs(few, surfels.normals[rows], np.zeros_like(few), np.full(len(rows), 0.9 * COARSE))
        self.coarse_patches, self.colored = room.numbers[rows], room.colors is not None
        self.surface, self.footprint = KDTree(few), KDTree(few[few[:, 2] <= max(1.2, few[:, 2].min()), :2])

    def _cameras(self, box: np.ndarray) -> list[Camera]:
        """Cameras at about eye level that frame a box [6], from free places within the scan where there are any."""
        center, radius = (box[:3] + box[3:]) / 2, np.linalg.norm(box[3:] - box[:3]) / 2
        reaches = (1.0 + 1.3 * radius) * np.array([1, 0.8, 0.62, 0.45])
        places = center[:2] + reaches[:, None] * heading((np.arange(HEADINGS) + 0.3) * 2 * np.pi / HEADINGS)[:, None]
        heights = np.broadcast_to(np.clip(center[2] + 0.6 * reaches, 1.25, 1.8), places.shape[:2])
        positions = np.dstack([places, heights])
        free = (self.footprint.query(places)[0] < 0.25) & (self.surface.query(positions)[0] > 0.25)
        usable = free.any(axis=1) | ~free.any()
        cameras = []
        for position in positions[usable, free.argmax(axis=1)[usable]]:
            degrees = np.degrees(2 * np.arctan((0.3 + 1.1 * radius) / np.linalg.norm(center - position)))
            cameras.append(Camera.looking(position, center - position, min(degrees, 80)))
        return cameras

    def _merit(self, camera: Camera, members: np.ndarray, center: np.ndarray) -> float:
        """How much of the object is seen, and face on, in a picture that is filled and has nothing at the lens."""
        shown = render(self.coarse, camera, PREVIEW, far=6)[1]
        rows, pixels = np.unique(shown[shown >= 0], return_counts=True)
        rays = self.coarse.points[rows] - camera.position
        distances = np.linalg.norm(rays, axis=1)
        facing = np.abs((rays * self.coarse.normals[rows]).sum(axis=1)) / distances
        blocked = pixels[distances < max(0.7, 0.5 * np.linalg.norm(center - camera.position))].sum() / shown.size
        return (facing + 0.2) @ members[self.coarse_patches[rows]] * (0.3 + (shown >= 0).mean()) * (1 - blocked) ** 2

    def _draw(self, camera: Camera, enhanced: bool) -> View:
        """An `enhanced` picture is shaded and evenly exposed. A mix of both kinds names better than either."""
        colors, shown = render(self.fine, camera, SIZE)
        if (enhanced or not self.colored) and (shown >= 0).any():
            lit = np.abs(self.fine.normals[shown] @ (camera.axes.T @ (0.3, 0.6, 0.74)))[..., None]
            colors = colors * (0.72 + 0.36 * lit if self.colored else 0.3 + 0.8 * lit)
            gamma = np.log(0.45) / np.log(np.clip(colors[shown >= 0].mean() / 255, 0.02, 0.95))
            colors = 255 * (colors.clip(0, 255) / 255) ** np.clip(gamma, 0.55, 1.3)
        step = SIZE // MAP_SIZE
        patches = np.append(self.fine_patches, -1)[shown[step // 2 :: step, step // 2 :: step]]
        return View(np.where(shown[..., None] < 0, 255, colors).astype(np.uint8), patches)

    def views(self, members: np.ndarray, box: np.ndarray, count: int) -> list[View]:
        """Up to `count` views from different sides of the object with the patches `members` [N] and the `box` [6]."""
        cameras = self._cameras(box)
        merits = np.array([self._merit(camera, members, (box[:3] + box[3:]) / 2) for camera in cameras])
        sights, views = np.array([camera.axes[2] for camera in cameras]), []
        for number in range(min(count, len(cameras))):
            best = merits.argmax()
            views.append(self._draw(cameras[best], enhanced=number % 2 == 1))
            merits = merits * (1 - 0.7 * (sights @ sights[best]).clip(0) ** 8)
            merits[best] = -1
        return views


class Album:
    """Crops a scan's photographs to each object. Their poses are in the scan's upright frame."""

    def __init__(self, room: Room, photos: Sequence[Photo]) -> None:
        self.photos, self.maps, self.areas = photos, [], np.zeros((len(photos), len(room.patches)), np.float32)
        tree, patches = KDTree(room.surfels.points), np.append(room.numbers, -1)
        for number, photo in enumerate(photos):
            rows, columns = np.indices(photo.depth.shape)[:, STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
            depth = photo.depth[rows, columns]
            rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(photo.intrinsics).T
            points = room.from_scan(rays * depth[..., None] @ photo.pose[:3, :3].T + photo.pose[:3, 3])
            shown = np.where(depth > 0, patches[tree.query(points, distance_upper_bound=0.08)[1]], -1)
            self.maps.append(shown)
            # Between pixels and square metres: a photograph should show the whole object, and show it large.
            self.areas[number] = np.bincount(shown[shown >= 0], depth[shown >= 0] ** 1.5, len(room.patches))

    def views(self, members: np.ndarray, count: int) -> list[View]:
        """Up to `count` square crops around the object with the patches `members` [N], turned upright."""
        areas, views = self.areas @ members, []
        for number in np.argsort(-areas, kind="stable")[: min(count, np.count_nonzero(areas))]:
            photo, shown = self.photos[number], self.maps[number]
            pixels = (np.argwhere(np.append(members, 0)[shown] > 0)[:, ::-1] + 0.5) * STRIDE
            low, high = np.quantile(pixels, (0.02, 0.98), axis=0)
            limits = np.array(photo.depth.shape[::-1])
            side = np.clip(1.5 * (high - low).max(), 0.4 * limits.min(), limits.min())
            start = ((low + high - side) / 2).clip(0, limits - side)
            image = Image.fromarray(photo.color).resize((SIZE, SIZE), Image.Resampling.BICUBIC, (*start, *start + side))
            columns, rows = ((start[:, None] + (np.arange(MAP_SIZE) + 0.5) * side / MAP_SIZE) // STRIDE).astype(int)
            patches = shown[rows.clip(max=len(shown) - 1)[:, None], columns.clip(max=shown.shape[1] - 1)]
            right, down = photo.pose[2, :2]  # where up points in the picture
            quarters = round(np.arctan2(right, -down) / (np.pi / 2))
            views.append(View(np.rot90(np.asarray(image), quarters), np.rot90(patches, quarters)))
        return views
