"""The robustness transforms."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bob.pad.fvbsif.annotator.face import detect_faces
from bob.pad.fvbsif.augmentation.transforms import (
    ROBUSTNESS_TRANSFORMS,
    apply_random_augmentation,
    apply_random_sharpness,
    crop_around_bbox,
)
from bob.pad.fvbsif.types import AnnotatedImage
from helpers.simulated import make_face_sample

for_each_transform = pytest.mark.parametrize(
    "transform", ROBUSTNESS_TRANSFORMS.values(), ids=list(ROBUSTNESS_TRANSFORMS)
)


@pytest.fixture
def annotated():
    """An off-centre face, so that a flip moves its box."""
    image, (x, y, width, height), *_ = make_face_sample(0)
    return AnnotatedImage(image[:, 50:].copy(), (x - 50, y, width, height))


def compute_centre(bbox):
    return np.add(bbox[:2], np.divide(bbox[2:], 2))


@for_each_transform
def test_transform_changes_a_copy(transform, annotated):
    original = annotated.image.copy()
    assert not np.array_equal(transform(annotated).image, original)
    assert_array_equal(annotated.image, original)


@for_each_transform
def test_transform_is_deterministic_and_picklable(transform, annotated):
    restored = pickle.loads(pickle.dumps(transform))
    assert_array_equal(restored(annotated).image, transform(annotated).image)


@for_each_transform
def test_transform_keeps_box_on_face(transform, annotated):
    image, bbox = transform(annotated)
    assert_allclose(compute_centre(bbox), compute_centre(detect_faces(image)[0]), atol=10)


def test_crop_around_bbox_is_clipped_to_image(annotated):
    image, bbox = crop_around_bbox(annotated._replace(bbox=(10, 100, 40, 40)), 1)
    assert_array_equal(image, annotated.image[80:160, :70])
    assert bbox == (10, 20, 40, 40)


def test_crop_around_missing_bbox_raises(annotated):
    with pytest.raises(ValueError, match="bbox"):
        crop_around_bbox(annotated._replace(bbox=None), 1)


def test_random_sharpness_can_erase_texture_and_keep_an_edge():
    texture = np.random.default_rng(0).integers(-6, 7, (200, 200, 3))
    image = (np.where(np.arange(200) < 100, 40, 215)[:, None] + texture).astype(np.uint8)
    denoised_count = 0
    for seed in range(60):
        annotated = AnnotatedImage(image, (10, 10, 180, 180))
        result, bbox = apply_random_sharpness(annotated, np.random.default_rng(seed))
        assert (bbox, result.shape, result.dtype) == (annotated.bbox, image.shape, np.uint8)
        edge_contrast = result[:, 100].mean() - result[:, 99].mean()
        denoised_count += result[:, :80].std() < texture.std() / 2 and edge_contrast > 150
    assert denoised_count >= 5


def test_random_augmentation_makes_a_large_face_as_small_as_a_distant_one():
    annotated = AnnotatedImage(np.zeros((360, 360, 3), np.uint8), (20, 20, 320, 320))
    rng = np.random.default_rng(0)
    widths = [apply_random_augmentation(annotated, rng).bbox[2] for _ in range(60)]
    assert 44 <= min(widths) < 64
