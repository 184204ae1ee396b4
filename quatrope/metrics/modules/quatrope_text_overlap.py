"""An `evaluate` module: load it with `evaluate.load(quatrope.metric_path("text_overlap"))`."""

import quatrope.metrics.base
import quatrope.metrics.text_overlap


class TextOverlap(quatrope.metrics.base.RowMetric):
    """CIDEr, BLEU-4 and ROUGE-L of replies against their reference answers, after cleaning both."""

    score = staticmethod(quatrope.metrics.text_overlap.text_overlap)
