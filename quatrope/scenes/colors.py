"""Colour words, and how well they fit the mean colour of a scanned object."""

import numpy as np
from scipy.special import expit

from .catalog import kind_of

# In good light. Scans come out duller, which `color_fit` allows for.
COLORS = {
    "black": (28, 28, 30),
    "white": (238, 236, 230),
    "gray": (135, 135, 135),
    "brown": (125, 85, 52),
    "beige": (208, 185, 148),
    "red": (180, 42, 42),
    "orange": (228, 122, 40),
    "yellow": (228, 202, 62),
    "green": (68, 135, 68),
    "blue": (52, 88, 172),
    "purple": (112, 62, 142),
    "pink": (228, 140, 170),
}
# The colours that things come in, each as often as it is listed, by the catalogue's `palette`.
PALETTES = {
    "wood": ["brown"] * 5 + ["beige"] * 3 + ["white", "white", "black", "gray"],
    "cloth": ["black", "gray", "white", "brown", "beige", "blue"] * 2 + list(COLORS),
    "plain": ["white", "gray", "black"] * 2 + ["beige", "brown", "blue"],
    "white": ["white"] * 6 + ["beige", "gray"],
    "dark": ["black"] * 5 + ["gray", "gray", "white", "brown", "blue", "red"],
    "steel": ["gray", "gray", "white", "black"],
    "green": ["green"],
    "blue": ["blue"] * 4 + ["green", "gray"],
    "any": list(COLORS),
}
RARE, PALETTE_POWER = 0.04, 0.5  # the share of a colour that is not listed, and how much the shares count
# Those that a room's light turns into one another.
NEUTRAL = ("white", "gray", "silver", "beige", "brown", "dark", "light")
COLOR_WORDS = {name: name for name in (*COLORS, "dark", "light", "silver")} | {
    "grey": "gray",
    "charcoal": "gray",
    "tan": "beige",
    "cream": "beige",
    "khaki": "beige",
    "wooden": "brown",
    "wood": "brown",
    "maroon": "red",
    "burgundy": "red",
    "gold": "yellow",
    "golden": "yellow",
    "olive": "green",
    "lime": "green",
    "navy": "blue",
    "teal": "blue",
    "turquoise": "blue",
    "violet": "purple",
    "darker": "dark",
    "darkest": "dark",
    "lighter": "light",
    "lightest": "light",
    "pale": "light",
    "bright": "light",
    "brighter": "light",
}


def opponent(rgb: np.ndarray) -> np.ndarray:
    """[..., 3] lightness from 0 to 1, then red against green and yellow against blue, relative to the lightness."""
    red, green, blue = np.moveaxis(np.asarray(rgb) / 255, -1, 0)
    lightness = (red + green + blue) / 3
    tint = np.stack([red - green, ((red + green) / 2 - blue) * 0.87], axis=-1) / (lightness[..., None] + 0.15)
    return np.concatenate([lightness[..., None], tint], axis=-1)


def color_fit(name: str, rgb: np.ndarray) -> np.ndarray:
    """[N] from 0 to 1: how well a value of `COLOR_WORDS` fits each colour [N, 3]. NaN where the colour is unknown."""
    lightness, redness, yellowness = opponent(rgb).T
    # Indoor light is warm, so a grey thing scans a little yellow.
    redness, yellowness = redness - 0.04, yellowness - 0.07
    strength = np.hypot(redness, yellowness)
    plain = expit((0.22 - strength) / 0.06)
    if name in ("dark", "light"):
        return expit((lightness - 0.4) / (0.1 if name == "light" else -0.1))
    if name == "black":
        return plain * expit((0.29 - lightness) / 0.06)
    if name == "white":
        return plain * expit((lightness - 0.54) / 0.08)
    if name == "silver":
        return np.maximum(color_fit("gray", rgb), plain * np.exp(-(((lightness - 0.72) / 0.16) ** 2)))
    if name == "gray":
        return expit((0.13 - strength) / 0.045) * np.exp(-(((lightness - 0.42) / 0.28) ** 2))
    own_lightness, own_redness, own_yellowness = opponent(np.array(COLORS[name]))
    own_strength = np.hypot(own_redness - 0.04, own_yellowness - 0.07)
    hue = np.angle((redness + 1j * yellowness) / (own_redness - 0.04 + 1j * (own_yellowness - 0.07)))
    vivid = expit((strength / min(own_strength, 0.3 if name in ("blue", "green") else 1) - 0.27) / 0.12)
    return np.exp(-((hue / 0.7) ** 2)) * vivid * np.exp(-(((lightness - 0.8 * own_lightness) / 0.36) ** 2))


def color_name(rgb: np.ndarray, least: float = 0.0) -> str | None:
    """The one of `COLORS` that fits a colour [3] best; None if the colour is unknown, or no fit is above `least`."""
    fits = {name: float(color_fit(name, rgb[None])[0]) for name in COLORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] > least else None


def likely_color(rgb: np.ndarray, label: str) -> str | None:
    """The colour that a thing with this normalised label most likely has, given its scanned mean [3]; None without."""
    palette = PALETTES[kind.palette if (kind := kind_of(label)) else "cloth"]
    fits = {
        name: color_fit(name, rgb[None])[0] * (palette.count(name) / len(palette) + RARE) ** PALETTE_POWER
        for name in COLORS
    }
    return None if np.isnan(rgb).any() else max(fits, key=fits.__getitem__)
