"""Find the object that a sentence means in a 3D room."""

import sys

__version__ = "0.1.0"

# The `quatrope` command imports only what it needs, so that help and input errors come without the wait for torch.
if "_quatrope_command" not in sys.modules:
    from . import auto
    from .configuration import GVerifierConfig, QuatRoPEConfig
    from .errors import InputError
    from .hub import BUNDLED
    from .hub_datasets.schema import load_queries
    from .hub_datasets.sources import read_queries
    from .metrics import metric_path
    from .modeling_causal_lm import QuatRoPEForCausalLM
    from .modeling_gverifier import GVerifierModel
    from .modeling_quatrope import QuatRoPEForGrounding, QuatRoPEModel
    from .parsing.llm import LLMParser
    from .parsing.parser import Parser, parse
    from .pipelines import GroundingPipeline, pipeline, rerank
    from .processing import QuatRoPEProcessor
    from .propose.scans import scene_from_frames, scene_from_points
    from .scenes import (
        Cloud,
        Query,
        Scene,
        SceneObject,
        Viewpoint,
        read_scene,
        read_scenes,
        scene_from_boxes,
    )
    from .training.examples import GroundingCollator

    auto.register()

__all__ = [
    "BUNDLED",
    "Cloud",
    "GVerifierConfig",
    "GVerifierModel",
    "GroundingCollator",
    "GroundingPipeline",
    "InputError",
    "LLMParser",
    "Parser",
    "QuatRoPEConfig",
    "QuatRoPEForCausalLM",
    "QuatRoPEForGrounding",
    "QuatRoPEModel",
    "QuatRoPEProcessor",
    "Query",
    "Scene",
    "SceneObject",
    "Viewpoint",
    "load_queries",
    "metric_path",
    "parse",
    "pipeline",
    "read_queries",
    "read_scene",
    "read_scenes",
    "rerank",
    "scene_from_boxes",
    "scene_from_frames",
    "scene_from_points",
]
