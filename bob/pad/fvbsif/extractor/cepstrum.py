"""The 2D cepstrum on a logarithmic grid (Raghavendra and Busch, EUSIPCO 2014)."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from scipy import fft

from .._utils.geometry import MAX_CROP_SIZE
from .._utils.validation import validate_integer
from .base import Extractor

#: Keeps the logarithm finite. It is relative to the mean energy, and so invariant to gain.
ENERGY_FLOOR = 1e-8


@dataclass(eq=False, repr=False)
class Cepstrum(Extractor):
    """The flattened 2D cepstrum of the grey image.

    Parameters
    ----------
    n_bands
        The grid has ``2 * n_bands + 1`` cells along each axis.
    taper
        Transform the log intensity under a Hann window, instead of the intensity.
    view, size
        As for :class:`DenseBSIF`.
    """

    n_bands: int = 16
    taper: bool = False
    view: str | None = None
    size: int | None = 128

    def validate_parameters(self) -> None:
        super().validate_parameters()
        validate_integer("n_bands", self.n_bands, 1, ((self.size or MAX_CROP_SIZE) - 1) // 2)

    def accepts(self, crop: np.ndarray) -> bool:
        """Return whether the crop has at least one frequency per band."""
        return (self.size or min(crop.shape[:2])) > 2 * self.n_bands

    def extract_frame(self, frame: Any) -> np.ndarray:
        grey = self._prepare_grey(frame)
        plane = apply_taper(grey) if self.taper else grey
        return cepstrum(plane, self.n_bands).ravel().astype(np.float32)


def cepstrum(plane: np.ndarray, n_bands: int = 16) -> np.ndarray:
    """Compute the inverse DFT of the log spectral energy, averaged over a logarithmic grid.

    Parameters
    ----------
    plane
        ``(height, width)``, both greater than ``2 * n_bands``.
    n_bands
        The number of cells on each side of frequency zero, along each axis.

    Returns
    -------
    numpy.ndarray
        ``(2 * n_bands + 1, 2 * n_bands + 1)`` float64. Element ``[0, 0]``, the only one that
        depends on the image's gain, is set to 0.
    """
    plane = np.asarray(plane, float)
    if plane.ndim != 2 or n_bands < 1 or min(plane.shape) <= 2 * n_bands:
        raise ValueError(
            "n_bands must be positive, and plane must be 2D with both sides above 2 * n_bands; "
            f"got n_bands={n_bands} and shape {plane.shape}."
        )
    spectrum = fft.rfft2(plane)
    energy = spectrum.real**2 + spectrum.imag**2
    # The energy is symmetric about the origin, so the cells of negative columns are redundant.
    row_weights, column_weights = (_compute_cell_weights(length, n_bands) for length in plane.shape)
    energy = row_weights @ energy @ column_weights[: n_bands + 1, : energy.shape[1]].T
    # By Parseval's theorem, the sum of squares is the mean energy.
    floor = ENERGY_FLOOR * np.vdot(plane, plane) or 1.0
    coefficients = fft.irfft2(np.log(energy + floor), (len(energy), len(energy)))
    coefficients[0, 0] = 0
    return coefficients


def apply_taper(plane: np.ndarray) -> np.ndarray:
    """Return the centred log intensity under a Hann window, which is invariant to gain.

    The logarithm weights texture equally in dark and bright regions. The window suppresses the
    spectral leakage from the borders, and the background in the corners.
    """
    plane = np.asarray(plane, float)
    # An offset of a quarter of the mean keeps the logarithm from amplifying dark noise.
    log_intensity = cv2.log(1 + 4 / (plane.mean() or 1.0) * plane)
    return (log_intensity - log_intensity.mean()) * _compute_hann_window(plane.shape)


def compute_band_edges(length: int, n_bands: int) -> np.ndarray:
    """Return ``n_bands + 1`` frequency indices. Band widths grow geometrically from at least 1."""
    end = (length + 1) // 2  # The Nyquist frequency has no negative counterpart, and is excluded.
    edges = [1]
    for remaining in range(n_bands, 0, -1):
        edges.append(max(edges[-1] + 1, round(edges[-1] * (end / edges[-1]) ** (1 / remaining))))
    return np.array(edges)


@lru_cache(maxsize=8)
def _compute_cell_weights(length: int, n_bands: int) -> np.ndarray:
    """Return the ``(2 * n_bands + 1, length)`` matrix that averages a DFT over each cell."""
    weights = np.zeros((2 * n_bands + 1, length))
    weights[0, 0] = 1
    for band, (start, stop) in enumerate(pairwise(compute_band_edges(length, n_bands)), 1):
        frequencies = np.arange(start, stop)
        weights[band, frequencies] = weights[-band, -frequencies] = 1 / len(frequencies)
    return weights


@lru_cache(maxsize=2)
def _compute_hann_window(shape: tuple[int, ...]) -> np.ndarray:
    return np.outer(*map(np.hanning, shape))
