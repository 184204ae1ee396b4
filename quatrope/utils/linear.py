"""Linear layers that answer faster on a CPU, with the same weights and in the same precision."""

from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn import functional as F

MOST_MERGED = 1 << 22  # weights in a layer, up to which it keeps a second copy with LoRA added in
USUAL_TOKENS = 32
LEAST_PRODUCTS = 1 << 24  # below this, setting oneDNN up for a new shape costs more than it gains

# Apart from the layers, as a tensor in oneDNN's layout can be neither copied nor saved.
_sums: WeakKeyDictionary[nn.Module, tuple[Any, Tensor]] = WeakKeyDictionary()


@cache
def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def _is_answering(inputs: Tensor, weight: Tensor) -> bool:
    """Whether this is plain fp32 inference on a CPU: not training, quantized, sharded or being compiled."""
    is_plain = type(weight) in (nn.Parameter, Tensor) and inputs.dtype == weight.dtype == torch.float32
    is_wrapped = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu")
    return not is_wrapped and torch.is_inference_mode_enabled() and is_plain and inputs.is_cpu and weight.is_cpu


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch gives fp32 products to MKL, which on AMD's processors takes over twice as long as oneDNN."""
    if not _has_onednn():
        return F.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        is_worth_it = inputs.numel() * self.out_features > LEAST_PRODUCTS and _is_answering(inputs, self.weight)
        return (_linear if is_worth_it else F.linear)(inputs, self.weight, self.bias)


class LoraLinear(lora.Linear):
    """Under `torch.inference_mode`, LoRA costs nothing, and the weights that are trained and saved stay apart."""

    def _summed(self, x: Tensor, base: Any) -> Tensor | None:
        """The base weight plus the adapter's, in oneDNN's layout. It is kept for as long as none of them changes."""
        down, up = self.lora_A._modules, self.lora_B._modules
        # accelerate replaces the `forward` of a layer whose weights it moves.
        if len(down) != 1 or type(base) is not nn.Linear or "forward" in vars(base):
            return None
        (adapter,) = down
        parts = (base.weight, down[adapter].weight, up[adapter].weight)
        if not _is_answering(x, parts[0]) or parts[0].numel() > MOST_MERGED or any(map(Tensor.is_inference, parts)):
            return None  # an inference tensor counts no versions
        state = [(each.data_ptr(), each._version) for each in parts] + [(self.scaling[adapter], self.merged)]
        if (kept := _sums.get(self)) is None or kept[0] != state:
            weight = parts[0] if self.merged else parts[0] + self.get_delta_weight(adapter)
            if _has_onednn():
                weight = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_TOKENS)
            kept = _sums[self] = state, weight
        return kept[1]

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        base, is_plain = self.base_layer, not (self.training or self.disable_adapters or args or kwargs)
        if is_plain and (weight := self._summed(x, base)) is not None:
            return _linear(x, weight, base.bias)
        if torch.is_grad_enabled():  # an optimizer may change weights without counting a version
            _sums.pop(self, None)
        return super().forward(x, *args, **kwargs)
