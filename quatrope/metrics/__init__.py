"""The metrics, as `evaluate` modules. `scores` holds the arithmetic, which the command line uses too."""

from pathlib import Path

from ..utils.errors import InputError

METRICS = ("grounding", "ranking", "reranking", "exact_match", "text_overlap")


def metric_path(name: str) -> str:
    """Find a metric's `evaluate` module.

    Args:
        name: one of `METRICS`.

    Returns:
        The path to pass to `evaluate.load`.

    Example:
        >>> import evaluate, quatrope
        >>> metric = evaluate.load(quatrope.metric_path("grounding"))
        >>> metric.compute(predictions=[3, 4], references=[3, 5])["accuracy"]
        0.5
    """
    if name not in METRICS:
        raise InputError(f"there is no metric {name!r}; choose from {', '.join(METRICS)}")
    return str(Path(__file__).parent / "modules" / f"quatrope_{name}.py")
