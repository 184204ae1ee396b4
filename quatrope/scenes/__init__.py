"""Rooms: their type, their files and their geometry. Nothing here imports torch."""

from .arrays import scene_from_boxes
from .queries import Query, Viewpoint
from .scan import Scan
from .scene import Cloud, Scene, SceneObject

__all__ = [
    "Cloud",
    "Query",
    "Scan",
    "Scene",
    "SceneObject",
    "Viewpoint",
    "scene_from_boxes",
]
