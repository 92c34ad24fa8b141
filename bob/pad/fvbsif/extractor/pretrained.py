"""The score of a user's trained PAD network."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._utils.geometry import resize_to_square
from .._utils.validation import validate_integer, validate_type
from ..algorithm.scaling import VectorPart
from ..networks.runtime import Network
from ..networks.weights import read_onnx
from ..preprocessor.network_view import (
    BORDERS,
    MAX_INPUT_SIZE,
    MAX_SCALE,
    MIN_INPUT_SIZE,
    MIN_SCALE,
    NetworkView,
)
from ..types import PathLike
from .base import NetworkExtractor

_CHOICES = {
    "border": BORDERS,
    "channel_order": ("rgb", "bgr"),
    "output_type": ("logits", "probabilities"),
}
# A saturated softmax gives probabilities of exactly 0. This bounds the log-odds to about +-28.
_MIN_PROBABILITY = 1e-12
_PROBABILITY_TOLERANCE = 1e-3


@dataclass(eq=False, repr=False)
class PretrainedNetwork(NetworkExtractor):
    """The bona fide log-odds of a trained PAD network, on ONNX Runtime. It is never fitted.

    Each frame gets one feature. In a :class:`Block`, the crop is made from the frame's native
    pixels, whatever the cropper's ``size``. An image that is passed to ``transform`` is taken as
    that crop, and only resized.

    Parameters
    ----------
    network
        An ONNX file. Its one input is ``(1, 3, input_size, input_size)`` floats, and its first
        output is ``(1, class_count)``.
    input_size
        The side of the network's input in pixels.
    scale
        The side of the crop, in sides of the face's box.
    border
        ``"reflect"`` crops a square on the box's longer side, pads it by reflection, and resizes by
        area (Lanczos to enlarge). ``"shift"`` keeps the box's aspect ratio, reduces and shifts the
        crop to fit the frame, and resizes bilinearly.
    channel_order
        ``"rgb"`` or ``"bgr"``.
    mean, std
        The input is ``(pixel - mean) / std``, for pixels from 0 to 255. Each is one number, or
        three in ``channel_order``.
    bonafide_index
        The bona fide class in the output. All other classes are attacks. An output of one value
        is that of class 1, so pass 0 if it is high for an attack.
    output_type
        ``"logits"``, or ``"probabilities"`` if the network ends in a softmax or sigmoid.
    """

    network: PathLike | Network
    _: KW_ONLY
    input_size: int = 128
    scale: float = 1.0
    border: str = "reflect"
    channel_order: str = "rgb"
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 255.0
    bonafide_index: int = 1
    output_type: str = "logits"

    @property
    def view(self) -> str:  # type: ignore[override]
        """The name of its crop, for the ``views`` of a :class:`FaceCropper` outside a method."""
        self.validate_parameters()
        return NetworkView(self.scale, self.input_size, self.border).name

    def validate_parameters(self) -> None:
        if not isinstance(self.network, str | os.PathLike | Network):
            raise ValueError(f"network must be the path of an ONNX file, got {self.network!r}.")
        validate_integer("input_size", self.input_size, MIN_INPUT_SIZE, MAX_INPUT_SIZE)
        validate_integer("bonafide_index", self.bonafide_index, 0, 10_000)
        validate_type("scale", self.scale, float)
        if not MIN_SCALE <= self.scale <= MAX_SCALE:
            raise ValueError(f"scale must be from {MIN_SCALE} to {MAX_SCALE}, got {self.scale}.")
        for name, choices in _CHOICES.items():
            if str(value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {choices}, got {value!r}.")
        for name in "mean", "std":
            values = np.ravel(value := getattr(self, name))
            if values.dtype.kind not in "iuf" or len(values) not in (1, 3):
                raise ValueError(f"{name} must be one number or three, got {value!r}.")
            if not np.isfinite(values).all() or (name == "std" and values.min() <= 0):
                raise ValueError(f"mean must be finite and std positive, got {name}={value!r}.")

    def load_resources(self) -> None:
        self.network = self._load_network()
        if (fixed_size := self.network.input_size) not in (None, self.input_size):
            raise ValueError(
                f"input_size must be {fixed_size} for this network, got {self.input_size}."
            )
        # Run the network once, so that an output that contradicts the parameters raises here.
        self.extract_frame(np.full((self.input_size, self.input_size, 3), 128, np.uint8))

    def extract_frame(self, frame: Any) -> np.ndarray:
        image = resize_to_square(self._select_view(frame), self.input_size)
        image = image[..., ::-1] if self.channel_order == "bgr" else image
        mean, std = (np.ravel(value).astype(np.float32) for value in (self.mean, self.std))
        batch = np.ascontiguousarray(((image - mean) / std).transpose(2, 0, 1)[None])
        logits = self._convert_to_logits(self._load_network().run_batch(batch)[0])
        if self.bonafide_index >= len(logits):
            raise ValueError(
                f"bonafide_index must be below the network's {len(logits)} classes, got "
                f"{self.bonafide_index}."
            )
        attack_logit = np.logaddexp.reduce(np.delete(logits, self.bonafide_index))
        return np.array([logits[self.bonafide_index] - attack_logit], np.float32)

    def vector_parts(self) -> list[VectorPart]:
        """Return one part, so that blocks are scaled: log-odds would outweigh a unit vector."""
        return [VectorPart(1)]

    def _load_network(self) -> Network:
        return self.network if isinstance(self.network, Network) else read_onnx(self.network)

    def _convert_to_logits(self, output: np.ndarray) -> np.ndarray:
        """Return one logit for each of at least two classes."""
        values = np.atleast_1d(output.squeeze()).astype(float)
        if values.ndim != 1:
            raise ValueError(f"network must output one value per class, got shape {output.shape}.")
        if self.output_type == "logits":
            return np.r_[0, values] if len(values) == 1 else values
        values = np.r_[1 - values, values] if len(values) == 1 else values
        if max(-values.min(), abs(values.sum() - 1)) > _PROBABILITY_TOLERANCE:
            raise ValueError(
                f"output_type is 'probabilities', but the network returned {output.ravel()[:4]}."
            )
        return np.log(values.clip(_MIN_PROBABILITY))
