"""An `evaluate` module: load it with `evaluate.load(quatrope.metric_path("grounding"))`."""

import quatrope.metrics.base
import quatrope.metrics.scores


class Grounding(quatrope.metrics.base.RowMetric):
    """Id accuracy, Acc@0.25 and Acc@0.5 (also for unique and multiple), Multi3DRefer's F1, and calibration."""

    score = staticmethod(quatrope.metrics.scores.grounding)
