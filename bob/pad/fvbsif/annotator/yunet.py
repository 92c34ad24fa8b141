"""YuNet, the face detector of Wu, Peng and Yu, on ONNX Runtime."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import batched, product

import cv2
import numpy as np

from .._utils.geometry import round_bbox, validate_bbox
from .._utils.resize import resize_image
from ..networks.runtime import Network
from ..networks.validation import validate_onnx_graph
from ..types import BoundingBox
from .search import (
    SHORT_SIDES,
    Candidate,
    compute_centre,
    compute_scale,
    crop_centred_square,
    is_drawing,
)

# Nearly every face of NUAA scores higher; printed text has scored 0.77.
_MIN_SCORE = 0.8
# Very small faces score as little as this.
_MIN_CANDIDATE_SCORE = 0.1
# The width of the cascade's box, and the vertical offset of its centre from that of YuNet's box,
# in units of the square root of YuNet's box area. Medians over 400 of NUAA's train photos.
_RELATIVE_WIDTH, _RELATIVE_Y_OFFSET = 1.1, -0.03
# The network predicts one box per cell of a grid at each of these strides.
_STRIDES = (8, 16, 32)
_OUTPUT_NAMES = [f"{name}_{stride}" for name in ("cls", "obj", "bbox") for stride in _STRIDES]
_MIN_INPUT_SIDE = 2 * _STRIDES[-1]
# The intersection over union above which a box suppresses a weaker one.
_MAX_OVERLAP = 0.3
# The width in pixels at which the smallest candidate is searched for.
_CANDIDATE_WIDTH = 14
# Boxes are imprecise at that width, so candidates count from this fraction of the minimum.
_WIDTH_TOLERANCE = 0.8
# A candidate is verified at this width in pixels, in a square of this many face widths.
_VERIFICATION_WIDTH, _VERIFICATION_SIDE = 40, 1.58

#: Boxes with their scores, from the highest.
Detections = list[tuple[BoundingBox, float]]


class YunetSearch:
    """The searches in one RGB image, with the ONNX file ``model``. Each scale is run once."""

    def __init__(self, image: np.ndarray, model: bytes) -> None:
        self.image, self.model = image, model
        self._detections_by_scale: dict[float, Detections] = {}

    def find_faces(self, quick: bool) -> list[BoundingBox]:
        """Return the faces at the coarsest scale that has any."""
        sides = SHORT_SIDES[: 1 if quick else None]
        for scale in filter(None, (compute_scale(self.image, side) for side in sides)):
            bboxes = (bbox for bbox, score in self._detect(scale) if score >= _MIN_SCORE)
            if faces := [bbox for bbox in bboxes if not is_drawing(self.image, bbox)]:
                return faces
        return []

    def iter_candidates(self, min_width: float) -> Iterator[Candidate]:
        """Yield every weak detection of about ``min_width`` pixels or more."""
        scale = max(_CANDIDATE_WIDTH / min_width, compute_scale(self.image, SHORT_SIDES[0]) or 0)
        for bbox, _ in self._detect(scale):
            # A weak box can lie in the network's padding, outside the image.
            if bbox[2] >= _WIDTH_TOLERANCE * min_width and validate_bbox(bbox, self.image.shape):
                yield bbox, partial(self._verify_face, bbox)

    def _verify_face(self, bbox: BoundingBox) -> bool:
        region, centre = crop_centred_square(self.image, bbox, _VERIFICATION_SIDE)
        return any(
            score >= _MIN_SCORE and abs(compute_centre(other) - centre).max() < bbox[2] / 2
            for other, score in run_yunet(self.model, region, _VERIFICATION_WIDTH / bbox[2])
        )

    def _detect(self, scale: float) -> Detections:
        if scale not in self._detections_by_scale:
            self._detections_by_scale[scale] = run_yunet(self.model, self.image, scale)
        return self._detections_by_scale[scale]


def run_yunet(model: bytes, image: np.ndarray, scale: float) -> Detections:
    """Detect faces in an RGB image, resized by ``scale``, with the ONNX file ``model``.

    The boxes are squares like the cascade's, in pixels of the original image.
    """
    bboxes, scores = _run_network(_load_network(model), resize_image(image, scale))
    corners, sizes = bboxes[:, :2], bboxes[:, 2:]
    mean_sides = np.sqrt(sizes[:, :1] * sizes[:, 1:])
    centres = corners + sizes / 2 + mean_sides * (0, _RELATIVE_Y_OFFSET)
    widths = mean_sides * _RELATIVE_WIDTH
    bboxes = np.hstack([centres - widths / 2, widths, widths]) / scale
    return list(zip(map(round_bbox, bboxes), scores.tolist(), strict=True))


@lru_cache(maxsize=4)
def _load_network(model: bytes) -> Network:
    """Return ``model`` without its landmark outputs and its fixed input size."""
    validate_onnx_graph(model, "face_detector, which must be YuNet,")
    import onnx.utils

    try:
        pruned = onnx.utils.Extractor(onnx.load_from_string(model)).extract_model(
            ["input"], _OUTPUT_NAMES
        )
        pruned.graph.ClearField("value_info")
        for dimension in pruned.graph.input[0].type.tensor_type.shape.dim[2:]:
            dimension.Clear()
        for output in pruned.graph.output:
            output.type.tensor_type.ClearField("shape")
        network = Network(pruned.SerializeToString())
        _run_network(network, np.zeros((1, 1, 3), np.uint8))
    except Exception as error:  # The exceptions of ONNX and protobuf have no common base class.
        raise ValueError(
            f"face_detector ({len(model)} bytes) is not a YuNet model. "
            "Use the complete file face_detection_yunet_2023mar.onnx."
        ) from error
    return network


def _run_network(network: Network, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``(n, 4)`` boxes and the scores, as OpenCV's ``FaceDetectorYN`` does."""
    height, width = image.shape[:2]
    shape = tuple(max(side + -side % _STRIDES[-1], _MIN_INPUT_SIDE) for side in (height, width))
    batch = np.zeros((1, 3, *shape), np.float32)
    batch[0, ::-1, :height, :width] = image.transpose(2, 0, 1)
    class_scores, object_scores, offsets = map(
        np.concatenate, batched(network.run_batch(batch), len(_STRIDES))
    )
    scores = np.sqrt(class_scores.clip(0) * object_scores.clip(0)).ravel()
    indices = np.flatnonzero(scores >= _MIN_CANDIDATE_SCORE)
    scores, offsets, cells = scores[indices], offsets[indices], _list_cells(*shape)[indices]
    sizes = np.exp(offsets[:, 2:]) * cells[:, 2:]
    bboxes = np.hstack([(cells[:, :2] + offsets[:, :2]) * cells[:, 2:] - sizes / 2, sizes])
    indices = np.array(cv2.dnn.NMSBoxes(np.trunc(bboxes), scores, 0, _MAX_OVERLAP), int)
    return bboxes[indices], scores[indices]


@lru_cache(maxsize=16)
def _list_cells(height: int, width: int) -> np.ndarray:
    """Return the column, the row and the stride of each row of the network's outputs."""
    cells = [
        (column, row, stride)
        for stride in _STRIDES
        for row, column in product(range(height // stride), range(width // stride))
    ]
    return np.array(cells, np.float32)
