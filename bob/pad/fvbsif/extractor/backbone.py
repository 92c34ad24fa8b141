"""Pooled features of a frozen network."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.validation import validate_integer, validate_type
from ..algorithm.scaling import FACE_PART_NAME, VectorPart
from ..networks.runtime import Network
from ..networks.weights import DINOV2, load_backbone
from ..types import FaceCrops, PathLike
from .base import NetworkExtractor

# Class tokens encode more of the scene and the identity, so they generalize less well.
_CLASS_TOKEN_WEIGHT = 0.2


@dataclass(eq=False, repr=False)
class Backbone(NetworkExtractor):
    """Features of a frozen network, on ONNX Runtime.

    Each output of the network contributes its class token, if any, and its mean patch token. The
    last part is the mean token inside the face's box, from the penultimate output. A
    :class:`Method` passes that part to its :class:`Familiarity`, and not to its classifier.

    Parameters
    ----------
    network
        The name of a DINOv2 or of timm's ``mobilenetv4_conv_small`` on the Hugging Face hub, which
        is downloaded on first use; a directory with its ``model.safetensors`` and ``config.json``;
        or an ONNX file. That file's input must be ``(1, 3, size, size)`` RGB floats with ImageNet
        normalization. Its outputs may be tokens ``(1, n, d)``, feature maps ``(1, d, h, w)`` or
        vectors ``(1, d)``.
    view
        As for :class:`DenseBSIF`.
    size
        The side in pixels to resize the view to. An ONNX file's fixed input size overrides it.
    quantise
        Multiply in 8-bit integers, which takes under half the time. It applies to DINOv2 only.
    deviations
        Append each channel's standard deviation over the patches to its mean.
    """

    network: PathLike | Network = DINOV2
    view: str | None = None
    size: int = 112
    quantise: bool = True
    deviations: bool = False

    #: A ``Block`` passes ``FaceCrops`` instead of images, because pooling needs the face's box.
    reads_frames = True

    def validate_parameters(self) -> None:
        validate_integer("size", self.size, 14, 1024)
        validate_type("quantise", self.quantise, bool)
        validate_type("deviations", self.deviations, bool)
        if not isinstance(self.network, str | os.PathLike | Network):
            raise ValueError(f"network must be a name on the hub or a path, got {self.network!r}.")

    def load_resources(self) -> None:
        self.network = self._load_network()
        self.size = self.network.input_size or self.size

    def extract_frame(self, frame: Any) -> np.ndarray:
        return np.concatenate([values for values, _ in self._pool_tokens(frame)])

    def vector_parts(self) -> list[VectorPart]:
        """Return the size and classifier weight of each part of the feature vector."""
        parts = self._pool_tokens(np.zeros((self.size, self.size, 3), np.uint8))
        return [
            VectorPart(len(values), weight, "" if weight else FACE_PART_NAME, is_standardized=True)
            for values, weight in parts
        ]

    def trace(self, frame: Any, coef: np.ndarray) -> np.ndarray:
        """Return each pixel's centred contribution through the moments of the patch tokens."""
        heatmap, offset = np.zeros((self.size, self.size)), 0
        for global_vector, patches in self._compute_tokens(frame):
            offset += len(global_vector)
            if patches is not None:
                terms = _split_moments(patches, self.deviations)
                patch_scores = terms @ coef[offset : offset + terms.shape[2]]
                offset += terms.shape[2]
                rows, columns = (np.arange(self.size) * n // self.size for n in patch_scores.shape)
                centred_scores = patch_scores - patch_scores.mean()
                heatmap += centred_scores[np.ix_(rows, columns)] / heatmap.size
        return heatmap

    def _load_network(self) -> Network:
        if isinstance(self.network, Network):
            return self.network
        return load_backbone(self.network, self.size, self.quantise)

    def _compute_tokens(self, frame: Any) -> list[tuple[np.ndarray, np.ndarray | None]]:
        return list(map(_split_output, self._load_network().run(self._prepare_rgb(frame))))

    def _pool_tokens(self, frame: Any) -> list[tuple[np.ndarray, float]]:
        """Return each part of the feature vector, with its classifier weight."""
        parts, patch_grids = [], []
        for global_vector, patches in self._compute_tokens(frame):
            if len(global_vector):
                parts.append((global_vector, 1 if patches is None else _CLASS_TOKEN_WEIGHT))
            if patches is not None:
                parts.append((_compute_moments(patches, self.deviations), 1))
                patch_grids.append(patches)
        if patch_grids:
            patches = patch_grids[-2] if len(patch_grids) > 1 else patch_grids[0]
            is_crop = isinstance(frame, FaceCrops)
            x, y, width, height = frame.get_relative_bbox(self.view) if is_crop else (0, 0, 1, 1)
            row_overlaps = _compute_overlaps(y, height, patches.shape[0])
            overlaps = np.outer(row_overlaps, _compute_overlaps(x, width, patches.shape[1]))
            face_token = (overlaps / overlaps.sum()).ravel() @ patches.reshape(overlaps.size, -1)
            parts.append((face_token.astype(np.float32), 0))
        return parts


def _split_output(output: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the global vector, which may be empty, and the ``(rows, columns, d)`` patch tokens."""
    if output.ndim == 1:
        return output, None
    if output.ndim == 3:
        return np.empty(0, np.float32), output.transpose(1, 2, 0)
    if output.ndim != 2:
        raise ValueError(f"network must output tokens, maps or vectors, got shape {output.shape}.")
    # The patch tokens are the last square number of tokens, after the class and register tokens.
    grid_size = math.isqrt(len(output))
    prefix_count = len(output) - grid_size**2
    patches = output[prefix_count:].reshape(grid_size, grid_size, -1)
    return output[: min(1, prefix_count)].ravel(), patches


def _compute_moments(patches: np.ndarray, deviations: bool) -> np.ndarray:
    """Return each channel's mean, followed by each one's standard deviation if ``deviations``."""
    tokens = patches.reshape(-1, patches.shape[2])
    # On such small arrays, these products take a fraction of the time of np.mean and np.std.
    weights = np.full(len(tokens), 1 / len(tokens), np.float32)
    means = weights @ tokens
    if not deviations:
        return means
    return np.concatenate([means, np.sqrt(weights @ np.square(tokens - means))])


def _split_moments(patches: np.ndarray, deviations: bool) -> np.ndarray:
    """Return a term for each patch and moment, whose mean over the patches is that moment."""
    if not deviations:
        return patches
    means, standard_deviations = np.split(_compute_moments(patches, deviations), 2)
    return np.dstack([patches, np.square(patches - means) / standard_deviations.clip(1e-12)])


def _compute_overlaps(start: float, length: float, cell_count: int) -> np.ndarray:
    """Return an interval's overlap with each equal cell of [0, 1]. The sum is never zero."""
    edges = (np.arange(cell_count + 1) / cell_count).clip(start, start + length)
    return edges[1:] - edges[:-1] + 1e-9
