"""Augmented samples and synthetic attacks for training, and robustness samples for testing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._utils.geometry import validate_bbox
from .._utils.sampling import sample_uniform_indices
from ..augmentation.scenes import apply_random_scene, hide_background
from ..augmentation.synthetic_attacks import synthesize_attack
from ..augmentation.transforms import (
    ROBUSTNESS_TRANSFORMS,
    apply_random_augmentation,
    apply_random_sharpness,
    crop_around_bbox,
    require_bbox,
    scale_image,
)
from ..io.batch import estimate_frame_count
from ..io.errors import DecodeError, ReadError
from ..preprocessor.cropper import Cropper
from ..preprocessor.views import MIN_PATCH_SCALE, PATCH_SIZE, WIDE_VIEW_SCALE
from ..types import AnnotatedImage, Entry, SampleFeatures
from .labels import get_bonafide_mask

if TYPE_CHECKING:
    from ..method import Method

# Augmented samples per source sample. With fewer, decoding would dominate the cost.
_MIN_COUNT_PER_SAMPLE, _MAX_COUNT_PER_SAMPLE = 2, 8
# Synthetic attacks per augmented bona fide sample. They help a few real attacks to generalize, but
# beside many they only lower the scores of bona fide samples.
_MAX_ATTACK_RATIO, _MIN_ATTACK_RATIO = 1.5, 0.25
# The number of real attacks at which that ratio is half of its maximum.
_HALVING_ATTACK_COUNT = 40
# Beside real attacks, a synthetic one must show its edges, or it is a mislabelled bona fide face.
# That takes a frame whose short side is at least this many face widths.
_MIN_FRAME_SIDE_FOR_EDGES = 2
# The fraction of augmented samples that get a random scene instead of random transforms. With both,
# a bona fide sample resembles a synthetic attack, and more real bona fide samples are rejected.
_SCENE_PROBABILITY = 0.5
# The fraction of scenes that also get a random sharpness. Among the other transforms, noise and
# compression usually mask its effect.
_SCENE_SHARPNESS_PROBABILITY = 0.6
# The fraction of a real attack's scenes that only hide its edges, which is the hardest case.
_HIDDEN_EDGES_PROBABILITY = 0.7
# For fixed-size crops, wider faces are downscaled to this width in pixels before augmentation.
_MAX_FACE_WIDTH = 224
# The robustness samples of each class have about this many frames, unless that omits a transform.
_ROBUSTNESS_FRAME_COUNT = 100


class AugmentationTask(NamedTuple):
    """The samples to derive from one training sample."""

    sample_index: int
    entry: Entry
    augmented_count: int
    attack_count: int
    #: The bona fide sample that is the background of the synthetic attacks.
    background: Entry | None
    has_real_attacks: bool


def attach_photo_bboxes(entries: Sequence[Entry], samples: Sequence[SampleFeatures]) -> list[Entry]:
    """Give each photo its sample's box, so that derived samples need no second detection."""
    return [
        replace(entry, boxes=sample.box)
        if entry.boxes is None and not entry.augmentation and estimate_frame_count([entry], 2) == 1
        else entry
        for entry, sample in zip(entries, samples, strict=True)
    ]


def plan_augmentation(
    method: "Method", entries: Sequence[Entry], is_usable: np.ndarray, folds: np.ndarray
) -> list[AugmentationTask]:
    """Distribute ``method.max_copies`` evenly. A background is from its sample's own fold."""
    rng = np.random.default_rng([method.seed, 1])
    is_bonafide = get_bonafide_mask(entries) & is_usable
    real_count = int((is_usable & ~is_bonafide).sum())
    attack_ratio = _MAX_ATTACK_RATIO / (1 + real_count / _HALVING_ATTACK_COUNT)
    attack_ratio = max(attack_ratio, _MIN_ATTACK_RATIO)
    costs = is_usable * method.altered + is_bonafide * method.simulated * attack_ratio
    if not costs.any():
        return []
    count = int(
        np.clip(method.max_copies // costs.sum(), _MIN_COUNT_PER_SAMPLE, _MAX_COUNT_PER_SAMPLE)
    )
    # The classes are interleaved, so that a rare class is not crowded out of the budget.
    bonafide_indices, attack_indices = (
        rng.permutation(np.flatnonzero((costs > 0) & mask)) for mask in (is_bonafide, ~is_bonafide)
    )
    ranks = np.r_[: len(bonafide_indices), : len(attack_indices)]
    candidates = np.r_[bonafide_indices, attack_indices][np.argsort(ranks, kind="stable")]
    selected = candidates[count * np.cumsum(costs[candidates]) <= method.max_copies]
    backgrounds = {fold: np.flatnonzero(is_bonafide & (folds == fold)) for fold in np.unique(folds)}
    tasks, attack_budget = [], 0.0
    for index in np.sort(selected).tolist():
        attack_count = 0
        if method.simulated and is_bonafide[index]:  # The remainder is carried to the next sample.
            attack_count = int(attack_budget := attack_budget % 1 + count * attack_ratio)
        background = entries[rng.choice(backgrounds[folds[index]])] if attack_count else None
        tasks.append(
            AugmentationTask(
                index,
                entries[index],
                count * method.altered,
                attack_count,
                background,
                real_count > 0,
            )
        )
    return tasks


def run_augmentation_task(
    method: "Method", task: AugmentationTask
) -> tuple[list[SampleFeatures], list[SampleFeatures]]:
    """Return the features of the augmented samples, and those of the synthetic attacks."""
    cropper, rng = method.cropper_, np.random.default_rng([method.seed, 2, task.sample_index])
    frame_count = min(cropper.n_frames, max(task.augmented_count, task.attack_count) // 2 or 1)
    images = _read_context_crops(cropper, task.entry, frame_count)
    backgrounds = (task.background and _read_context_crops(cropper, task.background, 1)) or images

    def extract_features(annotated: AnnotatedImage) -> SampleFeatures:
        if not validate_bbox(annotated.bbox, annotated.image.shape):
            return SampleFeatures(status="too-small")
        return method.extract_features(method.crop_views(cropper.crop_frame(annotated)))

    def augment_sample(annotated: AnnotatedImage) -> AnnotatedImage:
        if cropper.includes_context and rng.random() < _SCENE_PROBABILITY:
            is_hidden = not task.entry.is_bonafide and rng.random() < _HIDDEN_EDGES_PROBABILITY
            scene = (hide_background if is_hidden else apply_random_scene)(annotated, rng)
            is_filtered = rng.random() < _SCENE_SHARPNESS_PROBABILITY
            return apply_random_sharpness(scene, rng) if is_filtered else scene
        return apply_random_augmentation(annotated, rng)

    def make_attack(annotated: AnnotatedImage) -> AnnotatedImage:
        attack = synthesize_attack(annotated, backgrounds[0], rng, full_frame_probability)
        # Attacks are augmented too, or augmentation would correlate with the label.
        return apply_random_augmentation(attack, rng) if method.altered else attack

    attack_count, full_frame_probability = task.attack_count, 0.1 if cropper.includes_context else 1
    if images and task.has_real_attacks and cropper.includes_context:
        image, bbox = backgrounds[0].image, require_bbox(backgrounds[0])
        attack_count *= min(image.shape[:2]) >= _MIN_FRAME_SIDE_FOR_EDGES * bbox[2]
        full_frame_probability = 0
    augmented = map(augment_sample, islice(cycle(images), task.augmented_count))
    attacks = map(make_attack, islice(cycle(images), attack_count))
    return list(map(extract_features, augmented)), list(map(extract_features, attacks))


def make_robustness_samples(
    cropper: Cropper, entries: Sequence[Entry], is_eligible: np.ndarray
) -> tuple[list[int], list[Entry]]:
    """Return the indices of some samples of each class, and a transformed entry for each."""
    is_bonafide = get_bonafide_mask(entries)
    frames_per_entry = estimate_frame_count(entries, cropper.n_frames) / len(entries)
    max_count = max(round(_ROBUSTNESS_FRAME_COUNT / frames_per_entry), len(ROBUSTNESS_TRANSFORMS))
    sample_indices, transformed_entries = [], []
    for class_mask in is_bonafide, ~is_bonafide:
        candidates = np.repeat(np.flatnonzero(is_eligible & class_mask), 2)
        selection = sample_uniform_indices(len(candidates), max_count)
        for index, name in zip(candidates[selection].tolist(), cycle(ROBUSTNESS_TRANSFORMS)):
            augmentation = _RobustnessTransform(cropper, name)
            sample_indices.append(index)
            transformed_entries.append(replace(entries[index], augmentation=augmentation))
    return sample_indices, transformed_entries


@dataclass(frozen=True)
class _RobustnessTransform:
    cropper: Cropper
    name: str

    @property
    def cache_key(self) -> str:
        return f"{self.name} on the context crop"

    def __call__(self, annotated: AnnotatedImage) -> AnnotatedImage:
        context = _crop_context(self.cropper, annotated)
        return ROBUSTNESS_TRANSFORMS[self.name](context) if context else annotated


def _read_context_crops(cropper: Cropper, entry: Entry, frame_count: int) -> list[AnnotatedImage]:
    try:
        frames = cropper.iter_annotated_frames(entry, frame_count)
        return [context for frame in frames if (context := _crop_context(cropper, frame))]
    except ReadError:  # It may be transient, so a model without these samples must not be stored.
        raise
    except DecodeError:
        return []


def _crop_context(cropper: Cropper, annotated: AnnotatedImage) -> AnnotatedImage | None:
    """Return the region that any view can show, which bounds the cost of the transforms."""
    if not (bboxes := cropper.restrict_to_largest().detect(annotated)):
        return None
    context = crop_around_bbox(AnnotatedImage(annotated.image, bboxes[0]), WIDE_VIEW_SCALE)
    has_patch = "patch" in getattr(cropper, "views", ())
    max_width = PATCH_SIZE / MIN_PATCH_SCALE if has_patch else _MAX_FACE_WIDTH
    if cropper.size and (factor := max(max_width, cropper.size) / bboxes[0][2]) < 1:
        return scale_image(context, factor)
    return AnnotatedImage(np.ascontiguousarray(context.image), context.bbox)
