"""An `evaluate` module: load it with `evaluate.load(quatrope.metric_path("ranking"))`."""

import quatrope.metrics.base
import quatrope.metrics.scores


class Ranking(quatrope.metrics.base.RowMetric):
    """MRR and NDCG@k of ranked candidates."""

    score = staticmethod(quatrope.metrics.scores.ranking)
