"""Random changes to the surroundings of a face."""

import numpy as np
from numpy.testing import assert_array_equal

from bob.pad.fvbsif.augmentation.scenes import apply_random_scene, hide_background
from bob.pad.fvbsif.augmentation.transforms import crop_around_bbox
from bob.pad.fvbsif.types import AnnotatedImage
from helpers.simulated import make_face_sample

ORIGINAL = AnnotatedImage(*make_face_sample(0)[:2])
SEEDS = range(60)


def make_scene(seed, annotated=ORIGINAL):
    return apply_random_scene(annotated, np.random.default_rng(seed))


def test_scene_depends_only_on_the_seed():
    assert_array_equal(make_scene(0).image, make_scene(0).image)
    assert len({make_scene(seed).image.tobytes() for seed in SEEDS}) == len(SEEDS)


def test_box_and_centre_of_the_face_are_kept():
    expected = crop_around_bbox(ORIGINAL, 0.12).image
    for scene in map(make_scene, SEEDS):
        assert scene.bbox == ORIGINAL.bbox
        assert (scene.image.shape, scene.image.dtype) == (ORIGINAL.image.shape, np.uint8)
        # Flicker scales each row by a gain from 0.5 to 1, and rounds down.
        centre = crop_around_bbox(scene, 0.12).image
        gains = (centre.sum(axis=(1, 2)) / expected.sum(axis=(1, 2)))[:, None, None]
        assert 0.49 < gains.min() <= gains.max() <= 1
        assert abs(centre - gains * expected).max() < 2


def test_input_is_not_modified():
    annotated = AnnotatedImage(ORIGINAL.image.copy(), ORIGINAL.bbox)
    expected = annotated.image.copy()
    for seed in SEEDS:
        make_scene(seed, annotated)
    assert_array_equal(annotated.image, expected)


def test_hidden_background_is_often_smooth_and_keeps_the_face():
    image = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
    annotated, smooth_count = AnnotatedImage(image, (110, 110, 80, 80)), 0
    for seed in range(30):
        result = hide_background(annotated, np.random.default_rng(seed)).image
        assert_array_equal(result[130:170, 130:170], image[130:170, 130:170])
        gradients = abs(np.diff(result[:60].astype(int), axis=1))
        assert gradients.mean() < 0.85 * abs(np.diff(image[:60].astype(int), axis=1)).mean()
        smooth_count += gradients.max() < 16
    assert 10 <= smooth_count <= 24  # 56% are blurred or plain.
