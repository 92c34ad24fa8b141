"""Tone mapping of HLG and PQ (ITU-R BT.2100) to 8-bit SDR, which preserves light below white."""

from functools import cache

import cv2
import numpy as np

from .._utils.simd import kernel

#: Transfer characteristics and primaries, with the ITU-T H.273 codes of both video and HEIF.
PQ, HLG = 16, 18
TRANSFERS = (PQ, HLG)
_BT709, _DISPLAY_P3 = 1, 12

_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0181, -0.1006, 1.1187]]
)
_GAMUT_MATRICES = {
    _BT709: np.eye(3),
    _DISPLAY_P3: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0787, 1.0983]]),
}
_LUMINANCE_WEIGHTS = np.array([[0.2126, 0.7152, 0.0722]])

# Reference white, and the peak of HLG's reference display, in cd/m².
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
_SDR_GAMMA = 2.4
# The mapping is linear up to this fraction of white. Skin tones lie below it.
_KNEE = 0.75
# Powers are slow, so tables are indexed by a float32's bits, shifted right by these counts.
_GAIN_SHIFT, _LEVEL_SHIFT = 13, 16


def convert_to_sdr(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Map full-range ``(height, width, 3)`` RGB uint16 to BT.709 uint8.

    The curve is fixed, so that a face's pixels depend on neither the background nor metadata.
    """
    linear = np.empty(signal.shape, np.float32)
    _apply_table(_make_linear_table(transfer), signal.ravel(), linear.ravel())
    light = cv2.transform(linear, _GAMUT_MATRICES.get(primaries, _BT2020_TO_BT709))
    if transfer == HLG:
        luminance = cv2.transform(light, _LUMINANCE_WEIGHTS)
        _apply_gain(light.ravel(), luminance.ravel(), _make_gain_table())
    image = np.empty(signal.shape, np.uint8)
    _quantize_light(light.ravel(), *_make_level_tables(), image.ravel())
    return image


@kernel
def _apply_table(table: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(indices)):
        out[i] = table[indices[i]]


@kernel
def _apply_gain(light: np.ndarray, luminance: np.ndarray, gains: np.ndarray) -> None:
    bits = luminance.view(np.int32)
    for i in range(len(bits)):
        index, remainder = divmod(max(bits[i], 0), 1 << _GAIN_SHIFT)
        fraction = np.float32(remainder / 2**_GAIN_SHIFT)
        gain = gains[index] + (gains[index + 1] - gains[index]) * fraction
        for channel in range(3):
            light[3 * i + channel] *= gain


@kernel
def _quantize_light(
    light: np.ndarray, levels: np.ndarray, upper_bounds: np.ndarray, out: np.ndarray
) -> None:
    bits = light.view(np.int32)
    for i in range(len(bits)):
        level = levels[max(bits[i], 0) >> _LEVEL_SHIFT]
        out[i] = level + (light[i] > upper_bounds[level])


def _make_float_grid(shift: int) -> np.ndarray:
    """Return the float32 values from 0 to 1024 whose ``shift`` lowest bits are zero."""
    return np.arange(0, np.float32(1024).view(np.int32), 1 << shift, np.int32).view(np.float32)


@cache
def _make_gain_table() -> np.ndarray:
    """HLG encodes scene light, to which the display applies a system gamma of 1.2."""
    return _HLG_PEAK_NITS / _WHITE_NITS * _make_float_grid(_GAIN_SHIFT) ** 0.2


@cache
def _make_level_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the SDR level of each grid value, and the upper bound of each level's light.

    No grid interval contains two bounds. Highlights are compressed, because clipping would erase
    their texture: ``x`` above the knee is displayed ``headroom * x / (x + headroom)`` above it.
    """
    displayed, headroom = (np.arange(0.5, 255) / 255) ** _SDR_GAMMA, 1 - _KNEE
    excess = (displayed - _KNEE).clip(min=0)
    light = displayed.clip(max=_KNEE) + headroom * excess / (headroom - excess)
    upper_bounds = np.append(light, np.inf).astype(np.float32)
    levels = np.searchsorted(upper_bounds, _make_float_grid(_LEVEL_SHIFT)).astype(np.uint8)
    return levels, upper_bounds


@cache
def _make_linear_table(transfer: int) -> np.ndarray:
    """Return the light of each 16-bit code: for PQ in units of white, for HLG from 0 to 1."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        root = signal ** (32 / 2523)
        ratio = (root - 107 / 128).clip(min=0) / (2413 / 128 - 2392 / 128 * root)
        light = 10_000 / _WHITE_NITS * ratio ** (8192 / 1305)
    else:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, highlights)
    return light.astype(np.float32)
