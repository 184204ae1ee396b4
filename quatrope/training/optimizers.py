"""The optimizers that a recipe may name."""

from typing import Any

from torch import nn
from torch.optim import AdamW, Muon, Optimizer

from .recipe import Recipe

BETAS = (0.9, 0.98)
LEAST_SIDE = 16  # a thinner matrix is a head, whose rows should not be made orthogonal


class MuonWithAdamW(Optimizer):
    """Muon for the weight matrices and AdamW for the rest, as one optimizer with one state to save."""

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        matrices = {each: each.ndim == 2 and min(each.shape) >= LEAST_SIDE for each in parameters}
        self.parts = [
            Muon([each for each in parameters if matrices[each]], lr, weight_decay, adjust_lr_fn="match_rms_adamw"),
            AdamW([each for each in parameters if not matrices[each]], lr, BETAS, weight_decay=weight_decay),
        ]
        super().__init__([part.param_groups[0] for part in self.parts], {})

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for part, group in zip(self.parts, self.param_groups, strict=True):
            part.param_groups, part.state = [group], self.state  # resuming replaces both
            part.step()


def make_optimizer(model: nn.Module, recipe: Recipe) -> Optimizer:
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if recipe.optimizer == "muon":
        return MuonWithAdamW(learning, recipe.learning_rate, recipe.weight_decay)
    return AdamW(learning, recipe.learning_rate, BETAS, weight_decay=recipe.weight_decay)
