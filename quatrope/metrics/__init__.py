"""The metrics, as `evaluate` modules. `scores` holds the arithmetic, which the command line uses too."""

from pathlib import Path

from ..utils.errors import InputError

METRICS = ("grounding", "ranking", "reranking", "exact_match")


def metric_path(name: str) -> str:
    """What to pass to `evaluate.load` for one of `METRICS`."""
    if name not in METRICS:
        raise InputError(f"there is no metric {name!r}; choose from {', '.join(METRICS)}")
    return str(Path(__file__).parent / "modules" / f"quatrope_{name}.py")
