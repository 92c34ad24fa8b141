"""Compare orders of the filters on NUAA's train and dev: ``python benchmarks/filter_order.py``.

Dense descriptors use the first seven filters of a set. Each cell has two rates. The first is for
subjects and a capture that the SVM has not seen, as in ``validation.py``, and the second is for dev
under an SVM of all of train. They share one codebook, which is learned from train.
``ORIGINAL_FILTERS`` may name a directory with Kannala and Rahtu's sets, which then get a column.
"""

import os

import click
import numpy as np
from nuaa import SUBJECT_FOLDS, make_fraction_option, read_entries

from bob.pad.fvbsif import DenseBSIF, FaceCropper, FisherEncoder, LinearClassifier, load_filters
from bob.pad.fvbsif._utils.parallel import limit_library_threads
from bob.pad.fvbsif.evaluation.metrics import compute_eer
from bob.pad.fvbsif.evaluation.tables import Table, format_percent
from bob.pad.fvbsif.training.labels import get_bonafide_mask

#: Filter size, bits and GMM components. The named methods use the first two.
SETTINGS = ((9, 10, 1024), (5, 8, 128), (5, 12, 128), (7, 10, 128), (13, 10, 128), (17, 12, 128))


def make_filter_orders(size, bit_count):
    """Return the filter sets to compare, by column name."""
    filters = load_filters(size, bit_count)
    # Whitening gives a filter of higher frequencies a larger norm.
    coarse_to_fine = filters[np.argsort(np.linalg.norm(filters, axis=(1, 2)))]
    distances_to_middle = abs(np.arange(bit_count) - bit_count / 2 + 0.25)
    filter_sets = {
        "Coarsest first": coarse_to_fine,
        "Finest first": coarse_to_fine[::-1],
        "Middle first": coarse_to_fine[np.argsort(distances_to_middle)],
    }
    if directory := os.environ.get("ORIGINAL_FILTERS"):
        filter_sets["Original filters"] = load_filters(size, bit_count, directory)
    return filter_sets


def compute_validation_eers(entries, frames, filters, component_count):
    """Return the D-EER of the folds' pooled scores, and that of dev."""
    is_bonafide = get_bonafide_mask(entries)
    is_train = np.array([entry.group == "train" for entry in entries])
    bags = list(map(DenseBSIF(filters=filters).extract_frame, frames))
    encoder = FisherEncoder(component_count, max_descriptors=400 * component_count)
    vectors = encoder.fit([bags[index] for index in np.flatnonzero(is_train)]).transform(bags)

    def fit_and_score(train_mask):
        classifier = LinearClassifier().fit(vectors[train_mask], is_bonafide[train_mask])
        return classifier.decision_function(vectors)

    pooled_scores = np.zeros(len(entries))
    for subjects in SUBJECT_FOLDS:
        is_held_out = np.array([int(entry.subject) in subjects for entry in entries])
        pooled_scores[is_held_out] = fit_and_score(is_train & ~is_held_out)[is_held_out]
    return [
        compute_eer(scores[~is_train & ~is_bonafide], scores[~is_train & is_bonafide])
        for scores in (pooled_scores, fit_and_score(is_train))
    ]


@click.command(help=__doc__)
@click.option(
    "--setting",
    "settings",
    type=(int, int, int),
    multiple=True,
    default=SETTINGS,
    metavar="SIZE BITS COMPONENTS",
    help="A row of the table.",
)
@make_fraction_option(0.1)
@limit_library_threads()
def main(settings, fraction):
    entries, frames = [], []
    for entry in read_entries(fraction, "train", "dev"):
        if not (crops := FaceCropper().crop(entry)).is_rejected:
            entries.append(entry)
            frames.append(crops.frames[0])
    rows = []
    for size, bit_count, component_count in settings:
        filter_sets = make_filter_orders(size, bit_count)
        row = [f"{size}x{size}, {bit_count} bits", component_count]
        for filters in filter_sets.values():
            rates = compute_validation_eers(entries, frames, filters, component_count)
            row.append(" / ".join(map(format_percent, rates)))
        rows.append(row)
    title = "D-EER of unseen subjects / of dev (%)"
    click.echo(Table.from_rows(title, ["Filters", "K", *filter_sets], rows))


if __name__ == "__main__":
    main()
