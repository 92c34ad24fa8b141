"""The subsets of NUAA and the error rates that the benchmarks share."""

from dataclasses import replace
from itertools import cycle

import click
import numpy as np

from bob.pad.fvbsif._utils.sampling import sample_uniform_indices
from bob.pad.fvbsif.annotator.face import detect_faces
from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.database.protocols import subsample
from bob.pad.fvbsif.evaluation.metrics import compute_eer, compute_error_rates
from bob.pad.fvbsif.evaluation.tables import format_percent
from bob.pad.fvbsif.io.reader import read_frames
from bob.pad.fvbsif.types import Entry

#: Each fold has one of the three subjects with bona fide photos in capture 3.
SUBJECT_FOLDS = ((1, 4, 9), (2, 5, 6), (3, 7, 8))
#: The header for two calls of :func:`format_rates`: on clean photos, and on augmented ones.
RATE_COLUMNS = [
    f"{rate}{suffix}" for suffix in ("", ", augmented") for rate in ("D-EER", "APCER", "BPCER")
]


def make_fraction_option(default):
    return click.option(
        "--fraction", default=default, help="Use this fraction of each subject's photos."
    )


def read_entries(fraction, *groups):
    """Return an evenly spaced ``fraction`` of the entries of ``groups``."""
    entries = subsample(open_database("nuaa").entries(), fraction)
    return [entry for entry in entries if entry.group in groups]


def load_photos(group, count):
    """Return up to ``count`` evenly spaced photos of a group, decoded and with their face boxes."""
    entries, photos = open_database("nuaa").entries(group), []
    for index in sample_uniform_indices(len(entries), count):
        entry = entries[index]
        image = read_frames(entry.path, 1)[0].image
        if bboxes := detect_faces(image):
            photos.append(Entry(entry.key, image, entry.attack_type, boxes=bboxes[0]))
    return photos


def sample_few_shot_entries(entries, seed):
    """Return 36 photos: six bona fide ones and six prints of each of three subjects."""
    rng, strata = np.random.default_rng(seed), {}
    for entry in entries:
        strata.setdefault(entry.subject, {True: [], False: []})[entry.is_bonafide].append(entry)
    candidates = [subject for subject, classes in strata.items() if all(classes.values())]
    return [
        stratum[index]
        for subject in rng.choice(candidates, 3, replace=False)
        for stratum in strata[subject].values()
        for index in rng.permutation(len(stratum))[:6]
    ]


def assign_augmentations(entries, transforms):
    """Return the entries, each with the next value of the dict ``transforms``."""
    pairs = zip(entries, cycle(transforms.values()))
    return [replace(entry, augmentation=transform) for entry, transform in pairs]


def predict_entries(trainer, method, entries):
    """Return the predictions of a fitted method. The crops are checkpointed for other methods."""
    trainer.crop(method, entries, "test")
    return trainer.score(method, entries, "test")


def collect_scores(predictions):
    return np.array([prediction.score for prediction in predictions])


def format_rates(scores, is_bonafide, threshold):
    """Return the D-EER, and the APCER and BPCER at ``threshold``, as table cells."""
    attack, bonafide = np.asarray(scores)[~is_bonafide], np.asarray(scores)[is_bonafide]
    rates = compute_eer(attack, bonafide), *compute_error_rates(attack, bonafide, threshold)
    return list(map(format_percent, rates))
