"""Simulated bona fide and attack presentations of two public-domain portraits.

They exercise the software, and are no evidence of the accuracy on real attacks.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from ..augmentation.transforms import convert_to_uint8
from ..io.writer import encode_video
from ..types import BoundingBox, PathLike

FRAME_RATE = 25
_H264_OPTIONS = {"crf": "17", "preset": "veryfast", "mbtree": "0"}
_QUANTIZER_OPTIONS = {"qmin": "2", "qmax": "3"}
# The centre x, centre y and width of the face in each portrait, in pixels.
_PORTRAIT_FACES = ((265, 222, 246), (224, 114, 104))


def make_scene(
    person: int,
    rng: np.random.Generator,
    *,
    size: tuple[int, int] = (352, 288),
    face_width: float = 92,
) -> tuple[np.ndarray, BoundingBox]:
    """Return an RGB uint8 image of ``size`` (width, height), and the box of its face.

    The parity of ``person`` selects the portrait. Pose and illumination are drawn from ``rng``.
    """
    portrait_index = person % len(_PORTRAIT_FACES)
    x, y, portrait_face_width = _PORTRAIT_FACES[portrait_index]
    face_width *= rng.uniform(0.96, 1.04)
    scale = face_width / portrait_face_width
    portrait = _load_portrait(portrait_index)
    if scale < 1:
        portrait = cv2.GaussianBlur(portrait, (0, 0), 0.35 / scale)
    centre = np.array(size) / 2 + rng.uniform(-0.04, 0.04, 2) * face_width
    matrix = cv2.getRotationMatrix2D((x, y), rng.uniform(-3, 3), scale)
    matrix[:, 2] = matrix[:, 2] + centre - (x, y)
    # A reflected border would show the face twice.
    scene = cv2.warpAffine(portrait, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    channel_gains = rng.uniform(0.8, 1.05) * rng.uniform(0.95, 1.05, 3)
    left, top = (centre - face_width / 2).tolist()
    return convert_to_uint8(scene * channel_gains), (left, top, face_width, face_width)


def simulate_print(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur and desaturate an RGB image, and add a halftone pattern and paper grain."""
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), rng.uniform(0.9, 1.3))
    grey = blurred.mean(axis=2, keepdims=True)
    desaturated = 25 + 0.8 * (grey + rng.uniform(0.65, 0.85) * (blurred - grey))
    period = rng.uniform(3.6, 4.4)
    halftone = _make_grating(image, period, np.pi / 4) * _make_grating(image, period, -np.pi / 4)
    return convert_to_uint8(desaturated + 9 * halftone + rng.normal(0, 3, grey.shape))


def simulate_screen(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur an RGB image, raise its gamma and blue gain, and add scan lines and moire."""
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), rng.uniform(0.6, 0.9))
    displayed = 255 * (blurred / 255) ** rng.uniform(1.05, 1.2) * (0.97, 1.02, 1.12) + 10
    scan_lines = _make_grating(image, rng.uniform(2.8, 3.4), np.pi / 2)
    moire = _make_grating(image, rng.uniform(7, 12), rng.uniform(0, np.pi))
    return convert_to_uint8(displayed * (1 + 0.05 * scan_lines + 0.04 * moire))


def simulate_frames(
    image: np.ndarray, rng: np.random.Generator, frame_count: int
) -> Iterator[np.ndarray]:
    """Yield video frames of a still image, with one pixel of camera shake and sensor noise."""
    height, width = image.shape[:2]
    for _ in range(frame_count):
        shift = np.column_stack([np.eye(2), rng.integers(-1, 2, 2)])
        frame = cv2.warpAffine(image, shift, (width, height), borderMode=cv2.BORDER_REPLICATE)
        yield convert_to_uint8(frame + 1.5 * rng.standard_normal((height, width, 1), np.float32))


def write_video(path: PathLike, frames: Iterable[np.ndarray], *, codec: str = "libx264") -> Path:
    """Call :func:`encode_video` with options that give equal bytes for equal frames."""
    options = _H264_OPTIONS if codec == "libx264" else _QUANTIZER_OPTIONS
    encode_video(path, frames, FRAME_RATE, options | {"threads": "1"}, codec=codec)
    return Path(path)


@cache
def _load_portrait(index: int) -> np.ndarray:
    from matplotlib import cbook
    from PIL import Image
    from skimage import data

    if index:
        # The model rocket to the right of this column is a false positive of face detectors.
        return np.ascontiguousarray(data.astronaut()[:, :345])
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        return np.asarray(image.convert("RGB"))


def _make_grating(image: np.ndarray, period: float, angle: float) -> np.ndarray:
    y, x = np.indices(image.shape[:2], dtype=np.float32)
    return np.sin(2 * np.pi / period * (x * np.cos(angle) + y * np.sin(angle)))[..., None]
