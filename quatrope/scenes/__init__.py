"""Rooms: their type, their files and their geometry. Nothing here imports torch."""

from .arrays import scene_from_boxes
from .queries import Query, Viewpoint
from .reading import read_scene, read_scenes, to_scene
from .scene import Cloud, Scene, SceneObject

__all__ = [
    "Cloud",
    "Query",
    "Scene",
    "SceneObject",
    "Viewpoint",
    "read_scene",
    "read_scenes",
    "scene_from_boxes",
    "to_scene",
]
