"""The SIMD cascade, against OpenCV's."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

from bob.pad.fvbsif.annotator.cascade import WINDOW_SIZE, detect_multiscale
from bob.pad.fvbsif.annotator.cascade_file import read_cascade
from bob.pad.fvbsif.annotator.cascade_search import CASCADE_FILE
from bob.pad.fvbsif.database.simulate import make_scene


@pytest.fixture(scope="module")
def detect_with_both():
    """Return the kernel's and OpenCV's detections, as sorted rows of a box and its votes."""
    cascade, reference = read_cascade(CASCADE_FILE), cv2.CascadeClassifier(str(CASCADE_FILE))

    def detect(grey, min_size=0, min_neighbours=3):
        results = (
            detect_multiscale(cascade, grey, min_size, min_neighbours),
            reference.detectMultiScale2(grey, 1.1, min_neighbours, minSize=(min_size, min_size)),
        )
        return [
            sorted(np.c_[np.reshape(bboxes, (-1, 4)), np.array(votes)].tolist())
            for bboxes, votes in results
        ]

    return detect


def test_detections_match_opencv(detect_with_both):
    rng, vote_count = np.random.default_rng(0), 0
    images = [data.astronaut()[:260, 90:360], make_scene(1, rng)[0]]
    for index in range(150):
        grey = cv2.cvtColor(images[index % 2], cv2.COLOR_RGB2GRAY)
        top, left, bottom, right = rng.integers(1, 110, 4)
        factor = rng.uniform(0.22, 0.6)
        grey = cv2.resize(grey[top // 2 : -bottom, left:-right], None, fx=factor, fy=factor)
        grey //= int(rng.choice([1, 1, 3]))
        if index % 5 == 4:  # The largest feature values.
            grey = cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)[1]
        min_size = int(rng.choice([0, 0, rng.integers(20, 120)]))
        actual, expected = detect_with_both(grey, min_size, min_neighbours=index // 2 % 2 * 3)
        assert actual == expected
        vote_count += sum(row[4] for row in expected)
    assert vote_count > 1000


def test_no_part_of_a_feature_can_overflow():
    """The extreme values are those of a window that is white under all weights of one sign."""
    cascade = read_cascade(CASCADE_FILE)
    rows, columns = np.divmod(cascade.corners.reshape(-1, 2, 4), WINDOW_SIZE + 1)
    areas = (rows[..., 3] - rows[..., 0]) * abs(columns[..., 3] - columns[..., 0])
    outer_areas, inner_areas = areas[cascade.weights > 0].T
    assert_array_equal(outer_areas, cascade.weights[cascade.weights > 0] * inner_areas)
    assert 255 * (outer_areas - inner_areas).max() < 2**15


@pytest.mark.parametrize("shape", [(1, 1), (19, 300), (20, 20), (21, 700), (200, 23)])
def test_image_near_window_size_matches_opencv(detect_with_both, shape):
    face = cv2.cvtColor(data.astronaut()[64:162, 175:273], cv2.COLOR_RGB2GRAY)
    tiles = np.tile(cv2.resize(face, (20, 20), interpolation=cv2.INTER_AREA), (10, 35))
    actual, expected = detect_with_both(tiles[: shape[0], : shape[1]].copy(), min_neighbours=0)
    assert actual == expected
    assert bool(actual) == (min(shape) >= 20)
