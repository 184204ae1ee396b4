"""An `evaluate` module: load it with `evaluate.load(quatrope.metric_path("reranking"))`."""

import quatrope.metrics.base
import quatrope.metrics.scores


class Reranking(quatrope.metrics.base.RowMetric):
    """What a re-ranker changes from its `baselines`: errors mended, right answers kept, MRR and NDCG@k."""

    columns = ("predictions", "references", "baselines")
    score = staticmethod(quatrope.metrics.scores.reranking)
