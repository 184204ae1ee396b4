"""CIDEr, BLEU-4 and ROUGE-L, by the COCO caption scorers that ScanQA's papers use.

Other libraries give other numbers: COCO's ROUGE-L weights recall by 1.2, and its CIDEr is CIDEr-D. The scorers are
plain Python. COCO's tokenizer needs Java, and has no work left once the answers are cleaned, so it is not used.
"""

from collections.abc import Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from ..utils.errors import InputError
from .scores import clean_answer, clean_references


def text_overlap(predictions: Sequence[str], references: Sequence[str | Sequence[str]]) -> dict[str, float]:
    """Score replies by the n-grams that they share with their references, after ScanQA's cleaning of both.

    Args:
        predictions: the replies. Pass the whole set, as CIDEr takes its document frequencies from it.
        references: for each reply, one answer or several.

    Returns:
        `rows`; `cider`, from 0 to 10; `bleu4`, over the corpus; and `rouge_l`, the mean of the rows.

    Example:
        >>> from quatrope.metrics.text_overlap import text_overlap
        >>> text_overlap(["Brown.", "on the desk"], [["brown", "dark brown"], "floor"])["rouge_l"]
        0.5
    """
    replies, answers = {}, {}
    for row, (reply, reference) in enumerate(zip(predictions, references, strict=True)):
        replies[row], answers[row] = [clean_answer(reply)], clean_references(reference)
        if not answers[row]:
            raise InputError(f"row {row + 1} has no reference answer; give it one, or leave the row out")
    if not replies:
        return {"rows": 0}
    return {
        "rows": len(replies),
        # The CIDEr scorer fails where no reference has a word.
        "cider": float(Cider().compute_score(answers, replies)[0]) if any(map(any, answers.values())) else 0.0,
        "bleu4": float(Bleu(4).compute_score(answers, replies, verbose=0)[0][3]),
        "rouge_l": float(Rouge().compute_score(answers, replies)[0]),
    }
