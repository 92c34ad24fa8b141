"""Area interpolation, against OpenCV's."""

import cv2
import numpy as np
import pytest

from bob.pad.fvbsif._utils.resize import resize_image

NOISE = np.random.default_rng(0).integers(0, 256, (301, 250, 3), np.uint8)


@pytest.mark.parametrize(
    "image",
    [NOISE, NOISE[..., 0], NOISE[::-2, 7:90], NOISE.astype(np.float32)],
    ids=["rgb", "grey", "strided", "float"],
)
@pytest.mark.parametrize(
    ("x_scale", "y_scale"),
    [(20 / 56, 20 / 56), (0.97, 0.97), (0.5, 0.5), (0.5, 0.043), (1.3, 0.6), (0.999, 0.999)],
)
def test_resize_matches_opencv(image, x_scale, y_scale):
    expected = cv2.resize(image, None, fx=x_scale, fy=y_scale, interpolation=cv2.INTER_AREA)
    actual = resize_image(image, x_scale, y_scale)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    # An OpenCV build with fused multiply-add can round a tie differently.
    np.testing.assert_allclose(actual, expected, atol=1)
    assert np.mean(actual != expected) < 0.005
