"""A decoded video frame as a player displays it: in SDR, with square pixels, and upright."""

from typing import Any, cast

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideDataType

from . import hdr, limits

# Rows per strip, because a whole photo in floating point would take gigabytes.
_HDR_STRIP_HEIGHT = 64


def convert_video_frame(frame: av.VideoFrame, aspect_ratio: float) -> np.ndarray:
    """Return RGB uint8. ``aspect_ratio`` is the width of a stored pixel over its height."""
    # Upscale one axis, because downscaling the other would lose texture.
    size = round(frame.width * max(aspect_ratio, 1)), round(frame.height / min(aspect_ratio, 1))
    limits.validate_image_size(*size)
    if frame.color_trc in hdr.TRANSFERS:
        image = _convert_hdr_frame(frame)
    else:
        image = frame.reformat(format="rgb24", threads=1).to_ndarray()
    if size != (frame.width, frame.height):
        image = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
    return _apply_display_matrix(image, frame)


def _convert_hdr_frame(frame: av.VideoFrame) -> np.ndarray:
    # Request planes, because PyAV's interleaving is slower than the whole tone mapping.
    green, blue, red = (
        np.frombuffer(cast(Any, plane), "<u2").reshape(frame.height, -1)[:, : frame.width]
        for plane in frame.reformat(format="gbrp16le", threads=1).planes
    )
    image = np.empty((*red.shape, 3), np.uint8)
    for top in range(0, len(image), _HDR_STRIP_HEIGHT):
        rows = slice(top, top + _HDR_STRIP_HEIGHT)
        signal = cv2.merge([red[rows], green[rows], blue[rows]])
        image[rows] = hdr.convert_to_sdr(signal, frame.color_trc, frame.color_primaries)
    return image


def _apply_display_matrix(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    matrix = cast(Any, frame.side_data).get(SideDataType.DISPLAYMATRIX)  # Stubs vary by release.
    if matrix is None:
        return image
    # The rotation angle is not enough, because front cameras also encode a flip in the matrix.
    x_to_x, x_to_y, _, y_to_x, y_to_y = np.frombuffer(bytes(matrix), np.int32)[:5]
    if abs(x_to_y) > abs(x_to_x):
        image, x_to_x, y_to_y = cv2.transpose(image), y_to_x, x_to_y
    for axis, sign in enumerate((y_to_y, x_to_x)):
        image = cv2.flip(image, axis) if sign < 0 else image
    return image
