"""A frozen ONNX network, run on one image at a time."""

import hashlib
import os
from functools import cached_property, lru_cache
from typing import Any, Self

import cv2
import numpy as np

from .validation import validate_onnx_graph

# Official ONNX Runtime builds send telemetry unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_IMAGENET_MEAN = np.array([[0.485], [0.456], [0.406]], np.float32)
_IMAGENET_STD = np.array([[0.229], [0.224], [0.225]], np.float32)
# The normalized value of each level of each channel.
_LOOKUP_TABLES = (np.arange(256, dtype=np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD


class Network:
    """An immutable, serialized ONNX model. Equal networks share one session per process."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph

    @cached_property
    def _sha256(self) -> str:
        return hashlib.sha256(self.graph).hexdigest()

    def __hash__(self) -> int:
        return hash(self._sha256)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and other._sha256 == self._sha256

    def __repr__(self) -> str:
        return f"Network({len(self.graph) / 1e6:.1f} MB, {self._sha256[:12]})"

    def __deepcopy__(self, _memo: Any) -> Self:
        return self

    @property
    def input_size(self) -> int | None:
        """The side of the input image in pixels, or None if it is dynamic."""
        size = _create_session(self).get_inputs()[0].shape[2]
        return size if isinstance(size, int) else None

    def run(self, image: np.ndarray) -> list[np.ndarray]:
        """Return every output for an RGB uint8 image, without the batch axis.

        Images are not batched, because dynamic quantization uses one scale per batch.
        """
        return self.run_batch(np.array([list(map(cv2.LUT, cv2.split(image), _LOOKUP_TABLES))]))

    def run_batch(self, batch: np.ndarray) -> list[np.ndarray]:
        """Like :meth:`run`, for a normalized ``(1, 3, height, width)`` float32 input."""
        session = _create_session(self)
        try:
            outputs = session.run(None, {session.get_inputs()[0].name: batch})
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            cause = summarize_error(error)
            raise ValueError(f"The network failed on shape {batch.shape}: {cause}") from error
        return [np.asarray(output[0], np.float32) for output in outputs]


@lru_cache(maxsize=5)
def _create_session(network: Network) -> Any:
    validate_onnx_graph(network.graph, "network")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Otherwise it also accepts its own format, which the validation does not read.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        session = onnxruntime.InferenceSession(network.graph, options, ["CPUExecutionProvider"])
    except Exception as error:
        cause = summarize_error(error)
        raise ValueError(f"network is not a valid, self-contained ONNX model: {cause}") from error
    inputs = [(node.type, node.shape) for node in session.get_inputs()]
    if len(inputs) != 1 or inputs[0][0] != "tensor(float)" or inputs[0][1][1:-2] != [3]:
        raise ValueError(f"network must have one float input (1, 3, height, width), got {inputs}.")
    return session


def summarize_error(error: Exception) -> str:
    """Return the first line of a library's error message, in at most 200 characters."""
    return str(error).partition("\n")[0][:200].rstrip(".")
