"""The labels of training samples: conversion, validation and fold assignment."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.samples import format_status_counts
from .._utils.sampling import FOLD_COUNT, assign_group_folds, get_cluster_id
from .._utils.validation import encode_labels, validate_both_classes
from ..io.batch import make_entries
from ..types import DEFAULT_SPECIES, Boxes, Entry, SampleMetadata, Source

if TYPE_CHECKING:
    from ..method import Method

#: The fold of a sample that is in the training set of every split.
NO_FOLD = -1


def make_labelled_entries(
    X: Sequence[Source],
    y: Any,
    groups: Sequence[Any] | None,
    boxes: Sequence[Boxes] | None,
    attack_types: Sequence[str | None] | None,
) -> tuple[list[Entry], np.ndarray]:
    """Convert the arguments of ``fit`` to entries. Also return ``classes_``."""
    entries = make_entries(X, boxes)
    classes, is_bonafide = encode_labels(y, len(entries))
    subjects = _read_names("groups", groups, len(entries))
    species = _read_names("attack_types", attack_types, len(entries))
    if attack_types is not None:
        for index in np.flatnonzero(~is_bonafide):
            if not species[index]:
                raise ValueError(f"attack_types[{index}] is empty, and y[{index}] is an attack.")
    return [
        replace(entry, attack_type=None if label else name or DEFAULT_SPECIES, subject=subject)
        for entry, label, name, subject in zip(entries, is_bonafide, species, subjects, strict=True)
    ], classes


def _read_names(parameter: str, values: Sequence[Any] | None, count: int) -> list[str | None]:
    from pandas import isna  # Slow to import, and scoring does not need it.

    if values is None:
        return [None] * count
    names = [None if isna(value) else str(value) for value in values]
    if len(names) != count or isinstance(values, str):
        raise ValueError(f"{parameter} must have one item for each of the {count} samples.")
    return names


def get_bonafide_mask(entries: Iterable[Entry]) -> np.ndarray:
    return np.array([entry.is_bonafide for entry in entries], bool)


def validate_training_classes(method: "Method", is_bonafide: np.ndarray) -> None:
    """Raise ValueError if a class that ``method`` needs has no sample."""
    if not (len(is_bonafide) and is_bonafide.all()):
        validate_both_classes(is_bonafide, "training samples")
    elif method.require_attacks or not method.simulated:
        raise ValueError(
            f"All {len(is_bonafide)} training samples are bona fide, and a model that has seen no "
            "real attack accepts most screen replays. With the same camera and in the same rooms, "
            "record each person's video replayed on a screen, and a printed photo. For research, "
            "set require_attacks=False and simulated=True."
        )


def validate_usable_samples(is_bonafide: np.ndarray, samples: Sequence[SampleMetadata]) -> None:
    """Raise ValueError if all samples of a class are rejected. ``samples`` is read lazily."""
    class_indices = [np.flatnonzero(is_bonafide == label) for label in set(is_bonafide)]
    if any(all(samples[index].is_rejected for index in indices) for indices in class_indices):
        statuses = [SampleMetadata(**sample.get_metadata()) for sample in samples]
        validate_both_classes(
            is_bonafide[[not sample.is_rejected for sample in statuses]],
            f"usable training samples, with {format_status_counts(statuses)},",
        )


def assign_folds(entries: Sequence[Entry], is_usable: np.ndarray, seed: int) -> np.ndarray:
    """Return a fold per sample, subject-disjoint if every split can then have both classes."""
    attack_types = [entry.attack_type for entry in entries]
    labels = get_bonafide_mask(entries)
    classes = set(labels[is_usable])
    for subjects in [entry.subject for entry in entries], [None] * len(entries):
        cluster_ids = [get_cluster_id(subject, index) for index, subject in enumerate(subjects)]
        folds = np.array(assign_group_folds(cluster_ids, attack_types, FOLD_COUNT, seed))
        essential_folds = [
            fold
            for fold in range(FOLD_COUNT)
            if set(labels[is_usable & (folds != fold)]) != classes
        ]
        folds[np.isin(folds, essential_folds)] = NO_FOLD
        if set(labels[is_usable & (folds != NO_FOLD)]) == classes:
            return folds
    return np.full(len(entries), NO_FOLD)
