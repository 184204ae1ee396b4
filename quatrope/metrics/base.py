"""What the `evaluate` modules share."""

import json
from typing import Any

import datasets
import evaluate

from ..utils.errors import InputError


def _as_json(value: Any) -> str:
    return json.dumps(value, default=lambda each: each.tolist())


class RowMetric(evaluate.Metric):
    """A metric whose rows may be answers, ids or lists of ids. No one schema fits them, so they are kept as JSON."""

    columns: tuple[str, ...] = ("predictions", "references")

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features({name: datasets.Value("string") for name in self.columns})
        return evaluate.MetricInfo(description=self.__doc__, citation="", inputs_description="", features=features)

    def add_batch(self, **columns: Any) -> None:
        """Add rows."""
        if (
            any(columns.get(name) is None for name in self.columns)
            or len({len(columns[name]) for name in self.columns}) > 1
        ):
            raise InputError(f"this metric takes {', '.join(self.columns)}, all of one length")
        super().add_batch(**{name: [_as_json(row) for row in columns[name]] for name in self.columns})

    def add(self, **row: Any) -> None:
        """Add one row, as `prediction`, `reference` and, for re-ranking, `baseline`."""
        self.add_batch(**{f"{name.removesuffix('s')}s": [value] for name, value in row.items()})

    def _compute(self, **inputs: Any) -> dict[str, float]:
        return self.score(**inputs | {name: [json.loads(row) for row in inputs[name]] for name in self.columns})
