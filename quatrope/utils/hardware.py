"""Pick a device, and a precision that is fast on it."""

import torch


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator() if torch.accelerator.is_available() else torch.device("cpu")  # type: ignore[return-value]


def fast_dtype(device: torch.device | str) -> torch.dtype:
    """bf16 where the hardware has instructions for it. Emulated, it is many times slower than fp32."""
    kind = torch.device(device).type
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = kind == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def answering_dtype(device: torch.device | str, parameters: int) -> torch.dtype:
    """fp32 for a small model: it is fast enough, and bf16's rounding would let an answer depend on its batch."""
    return torch.float32 if parameters < 500_000_000 else fast_dtype(device)
