"""An `evaluate` module: load it with `evaluate.load(quatrope.metric_path("exact_match"))`."""

import quatrope.metrics.base
import quatrope.metrics.scores


class ExactMatch(quatrope.metrics.base.RowMetric):
    """Exact match of a reply with any reference answer, after cleaning both."""

    score = staticmethod(quatrope.metrics.scores.exact_match)
