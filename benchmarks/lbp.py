"""Check the LBP baselines on a part of NUAA: ``python benchmarks/lbp.py bob|kernel [FRACTION]``.

``bob`` compares ``lbp`` with Bob's ``lbp-svm`` on the same boxes, and needs the extra ``face``.
``kernel`` classifies the features of ``colour-lbp`` with RBF kernels of several widths.
"""

from dataclasses import replace

import click
import numpy as np
from clapper.config import load
from measure import measure_cpu_time
from nuaa import read_entries
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from bob.pad.fvbsif import ColourLBP, Detector, FaceCropper, GridLBP, TunedSVM
from bob.pad.fvbsif.bob_adapter.samples import make_sample
from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.evaluation.metrics import compute_eer
from bob.pad.fvbsif.evaluation.tables import Table, format_number, format_percent
from bob.pad.fvbsif.training.labels import get_bonafide_mask
from bob.pad.fvbsif.types import GROUPS


class CroppedGroup:
    """The photos of a group in which a face is detected, with their boxes and crops."""

    def __init__(self, group, fraction, view):
        cropper, self.entries, self.crops = FaceCropper(views=(view,)), [], []
        for entry in read_entries(fraction, group):
            if not (sample := cropper.crop(entry)).is_rejected:
                self.entries.append(replace(entry, boxes=sample.box))
                self.crops.append(sample.frames[0].get_view(view))
        self.is_bonafide = get_bonafide_mask(self.entries)
        self.subjects = [entry.subject for entry in self.entries]
        self.paths = [entry.path for entry in self.entries]
        self.bboxes = [entry.boxes for entry in self.entries]

    def format_eer(self, scores):
        return format_percent(compute_eer(scores[~self.is_bonafide], scores[self.is_bonafide]))


def stack_sample_data(samples):
    return np.array([sample.data for sample in samples])


def describe_histogram_differences(histograms, reference_histograms):
    fractions = np.abs(histograms - reference_histograms).sum(axis=1) / 2 / histograms.sum(axis=1)
    return (
        f"Codes that fall in another bin: {format_percent(np.median(fractions))}% in the median "
        f"photo, and over 3% in {np.sum(fractions > 0.03)} of {len(fractions)} photos."
    )


def compare_with_bob(fraction):
    groups = train, *test_groups = [CroppedGroup(name, fraction, "inner") for name in GROUPS]
    context = {"database": open_database("nuaa")}
    pipeline = load(["lbp-svm"], context, entry_point_group="bob.pad.config").pipeline
    train_samples, *test_samples = [
        pipeline[:-1].transform([make_sample(e, {}, contains_faces=True) for e in group.entries])
        for group in groups
    ]
    bob_histograms = np.vstack(list(map(stack_sample_data, [train_samples, *test_samples])))
    histograms = GridLBP().transform([crop for group in groups for crop in group.crops])

    seconds, bob_classifier = measure_cpu_time(pipeline[-1].fit, train_samples)
    bob_parameters = bob_classifier.estimator.best_params_
    bob_scores = [stack_sample_data(bob_classifier.decision_function(s)) for s in test_samples]

    def make_row(name, C, gamma, search_seconds, scores_by_group):
        correlation = np.corrcoef(np.concatenate(scores_by_group), np.concatenate(bob_scores))[0, 1]
        rates = map(CroppedGroup.format_eer, test_groups, scores_by_group)
        return [name, float(C), gamma, *rates, format_number(correlation, ".4f"), search_seconds]

    rows = [make_row("lbp-svm", bob_parameters["C"], bob_parameters["gamma"], seconds, bob_scores)]
    train_histograms = histograms[: len(train.entries)]
    for seed, C in [(0, bob_parameters["C"]), *((seed, None) for seed in range(5))]:
        search = TunedSVM(C=C, random_state=seed)
        seconds, _ = measure_cpu_time(search.fit, train_histograms, train.is_bonafide)
        detector = Detector("lbp", seed=seed, C=C)
        detector.fit(train.paths, train.is_bonafide, train.subjects, train.bboxes)
        svm = detector.method_.classifier_.estimator_
        scores = [detector.decision_function(group.paths, group.bboxes) for group in test_groups]
        name = "lbp, with Bob's C" if C else f"lbp, seed {seed}"
        rows.append(make_row(name, svm.C_, svm.gamma_, seconds, scores))
    return Table.from_rows(
        f"Trained on {len(train.entries)} photos",
        ["", "C", "Gamma", "Dev D-EER, %", "Eval D-EER, %", "Correlation", "Search, CPU s"],
        rows,
        describe_histogram_differences(histograms, bob_histograms),
    )


def compare_kernels(fraction):
    def extract_features(group_name, view):
        group = CroppedGroup(group_name, fraction, view)
        return group, ColourLBP().transform(group.crops)

    train, x_train = extract_features("train", "face")
    dev, x_dev = extract_features("dev", "face")
    svms, total_variance = {"Linear, as colour-lbp": TunedSVM("linear")}, x_train.var(axis=0).sum()
    for factor in 0.01, 0.1, 1, 10:
        svms[f"RBF, gamma {factor} / variance"] = SVC(C=10, gamma=factor / total_variance)
    folds = list(StratifiedGroupKFold(3).split(x_train, train.is_bonafide, train.subjects))
    rows = []
    for name, svm in svms.items():
        aucs = cross_val_score(svm, x_train, train.is_bonafide, cv=folds, scoring="roc_auc")
        scores = svm.fit(x_train, train.is_bonafide).decision_function(x_dev)
        rows.append([name, format_percent(aucs.mean()), dev.format_eer(scores)])

    train, x_train = extract_features("train", "inner")
    dev, x_dev = extract_features("dev", "inner")
    scores = TunedSVM("linear").fit(x_train, train.is_bonafide).decision_function(x_dev)
    rows.append(["Linear, on the inner view", None, dev.format_eer(scores)])
    columns = ["", "AUC on held-out subjects of train", "Dev D-EER"]
    return Table.from_rows(f"Colour LBP from {len(x_train)} photos, in %", columns, rows)


COMPARISONS = {"bob": compare_with_bob, "kernel": compare_kernels}


@click.command(help=__doc__)
@click.argument("comparison", type=click.Choice(list(COMPARISONS)))
@click.argument("fraction", default=0.1)
def main(comparison, fraction):
    with threadpool_limits(1):
        click.echo(COMPARISONS[comparison](fraction))


if __name__ == "__main__":
    main()
