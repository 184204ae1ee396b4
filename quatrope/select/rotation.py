"""QuatRoPE: the rotations that a position applies to a token's vectors. All of it is computed in fp32."""

import math

import torch
from torch import Tensor

from ..configuration import QuatRoPEConfig

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
TILT = 1.2


def frequencies(config: QuatRoPEConfig, count: int) -> Tensor:
    """[count] radians a metre, log-spaced from the config's lowest frequency to its highest."""
    return torch.logspace(
        math.log10(config.min_frequency), math.log10(config.max_frequency), count, dtype=torch.float32
    )


def wave_vectors(config: QuatRoPEConfig) -> Tensor:
    """[num_waves, 3] in radians a metre. Headings spread by the golden angle, and every fourth is tilted upward."""
    index = torch.arange(config.num_waves)
    if config.position_encoding == "mrope":
        per_axis = frequencies(config, math.ceil(config.num_waves / 3))
        return torch.eye(3, dtype=torch.float32)[index % 3] * per_axis[index // 3, None]
    azimuth, tilt = index.float() * GOLDEN_ANGLE, (index % 4 == 3).float() * TILT
    direction = torch.stack([tilt.cos() * azimuth.cos(), tilt.cos() * azimuth.sin(), tilt.sin()], dim=-1)
    return direction * frequencies(config, config.num_waves)[:, None]


def head_size(config: QuatRoPEConfig) -> int:
    """The dimensions of one of the backbone's attention heads."""
    backbone = config.backbone_config
    return getattr(backbone, "head_dim", None) or backbone.hidden_size // backbone.num_attention_heads


def rotary_size(config: QuatRoPEConfig) -> int:
    """The dimensions that IGRE adds to each head's queries and keys."""
    waves = 2 * config.num_waves
    return {"plane_wave": waves, "mrope": waves, "slides": waves // 3 * 3, "official": 3}.get(
        config.position_encoding, 0
    )


def _about_axis(angle: Tensor, axis: int) -> Tensor:
    """[..., 3, 3] a turn about x, y or z."""
    matrix = angle.new_zeros(*angle.shape, 3, 3)
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix[..., axis, axis] = 1
    matrix[..., first, first] = matrix[..., second, second] = angle.cos()
    matrix[..., second, first], matrix[..., first, second] = angle.sin(), -angle.sin()
    return matrix


def rotations(config: QuatRoPEConfig, centers: Tensor) -> Tensor | None:
    """The rotations that encode positions.

    A plane wave turns about one fixed axis by the angle ω·p. Only the d = 2 dimensions that move are kept, and since
    turns about one axis commute, a pair's product depends on their offset alone. The slides' Qz Qy Qx has d = 3.

    Args:
        config: chooses the encoding and its frequencies.
        centers: [M, 3] in metres.

    Returns:
        [M, F, d, d] the F rotations of each centre, or None for an encoding that has none.

    Example:
        >>> rotations(quatrope.QuatRoPEConfig(), torch.ones(5, 3)).shape
        torch.Size([5, 12, 2, 2])
    """
    encoding, centers = config.position_encoding, centers.float()
    if encoding in ("raw", "none"):
        return None
    with torch.autocast(centers.device.type, enabled=False):
        if encoding in ("plane_wave", "mrope"):
            return _about_axis(centers @ wave_vectors(config).to(centers.device).T, 2)[..., :2, :2].contiguous()
        if encoding == "official":
            theta = config.backbone_config.rope_parameters["rope_theta"]
            rates = torch.tensor([theta ** (-3 / head_size(config))], dtype=torch.float32)
        else:
            rates = frequencies(
                config, (head_size(config) if encoding == "trans_additive" else rotary_size(config)) // 3
            )
        x, y, z = (centers[:, None] * rates.to(centers.device)[:, None]).unbind(-1)
        return _about_axis(z, 2) @ _about_axis(y, 1) @ _about_axis(x, 0)


def joined(rotation: Tensor) -> Tensor:
    """[M, d * F, d * F] the rotations [M, F, d, d] as one matrix, for a vector whose d components lie F apart."""
    return torch.diag_embed(rotation.permute(0, 2, 3, 1), dim1=2, dim2=4).flatten(3).flatten(1, 2)


def rotate(vectors: Tensor, matrix: Tensor, inverse: bool = False) -> Tensor:
    """Apply each token's rotations to its vectors.

    Args:
        vectors: [M, heads, d * F].
        matrix: [M, d * F, d * F] from `joined`.
        inverse: rotate back.

    Returns:
        The rotated vectors, in fp32.

    Example:
        >>> matrix = joined(rotations(quatrope.QuatRoPEConfig(), torch.ones(5, 3)))
        >>> rotate(torch.ones(5, 9, 24), matrix).shape
        torch.Size([5, 9, 24])
    """
    with torch.autocast(vectors.device.type, enabled=False):
        return vectors.float() @ (matrix if inverse else matrix.mT)
