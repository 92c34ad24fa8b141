"""Rebuild the accuracy tables from NUAA: ``python benchmarks/accuracy.py [TABLE...]``."""

from collections import Counter, defaultdict
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import backgrounds
import click
import numpy as np
import scenes
import unexpected_inputs
from nuaa import (
    RATE_COLUMNS,
    assign_augmentations,
    collect_scores,
    format_rates,
    make_fraction_option,
    predict_entries,
    read_entries,
    sample_few_shot_entries,
)

from bob.pad.fvbsif import Backbone, Detector
from bob.pad.fvbsif._utils.parallel import ParallelExecutor
from bob.pad.fvbsif._utils.sampling import sample_uniform_indices
from bob.pad.fvbsif.augmentation.transforms import ROBUSTNESS_TRANSFORMS
from bob.pad.fvbsif.database.protocols import subsample
from bob.pad.fvbsif.evaluation.bootstrap import bootstrap_metrics
from bob.pad.fvbsif.evaluation.metrics import compute_eer, compute_error_rates, select_threshold
from bob.pad.fvbsif.evaluation.tables import Table, format_percent
from bob.pad.fvbsif.io.reader import read_frames
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training.labels import get_bonafide_mask
from bob.pad.fvbsif.training.trainer import Trainer
from bob.pad.fvbsif.types import AnnotatedImage

TABLE_NAMES = (
    *("fusion", "controls", "pruning", "few"),
    *("ablation", "watching", "unexpected", "scenes", "transforms", "filters"),
)
SUMMARY_COLUMNS = ["", "D-EER", "95% interval", "APCER", "BPCER", "Eval HTER", "Rejected"]
#: The filter size and the number of bits.
FILTER_SETS = (
    *((3, 7), (5, 8), (7, 7), (7, 10), (9, 8)),
    *((9, 10), (11, 9), (13, 8), (15, 12), (17, 7)),
)


class NuaaExperiment:
    """Trains on captures 1 and 2, and tests on capture 3, which is dev and eval."""

    def __init__(
        self, checkpoint_directory, fraction, test_fraction, test_groups, method_name, model_path
    ):
        self.method_name, self.model_path = method_name, model_path
        self.train = read_entries(fraction, "train")
        self.test = read_entries(test_fraction or fraction, *test_groups)
        self.is_bonafide = get_bonafide_mask(self.test)
        self.is_dev = np.array([entry.group == "dev" for entry in self.test])
        self.executor = ParallelExecutor()
        self.trainer = Trainer(self.executor, checkpoint_directory)

    def train_fusion(self, entries=None, **options):
        """Return a detector that is trained on ``entries``, by default on all of train."""
        if self.model_path and not (entries or options):
            return Detector.load(self.model_path)
        method = make_method(self.method_name, **options)
        return Detector.from_entries(method, entries or self.train, trainer=self.trainer)

    def predict(self, method, entries=None):
        """Return a fitted method's predictions for ``entries``, by default for the test set."""
        return predict_entries(self.trainer, method, entries or self.test)

    def predict_uncached(self, method, entries):
        return list(self.executor.map_local(method.judge_entry, entries))

    def fit_and_predict(self, name, **options):
        return self.predict(self.trainer.fit(make_method(name, **options), self.train).method)

    def attach_bboxes(self, method, entries):
        """Return the entries with the boxes that ``method`` detects, or None."""
        pairs = zip(entries, self.trainer.score(method, entries, "test"), strict=True)
        return [replace(entry, boxes=prediction.box) for entry, prediction in pairs]

    def split_scores(self, predictions, mask=True):
        """Return the attack and the bona fide scores of the test samples in ``mask``."""
        scores = collect_scores(predictions)
        return scores[~self.is_bonafide & mask], scores[self.is_bonafide & mask]

    def summarize_predictions(self, label, predictions, threshold=np.nan):
        """Return a row of ``SUMMARY_COLUMNS``."""
        subjects = [entry.subject for entry in self.test]
        estimates = bootstrap_metrics(collect_scores(predictions), self.is_bonafide, subjects)
        class_scores = self.split_scores(predictions)
        dev_threshold = select_threshold(*self.split_scores(predictions, self.is_dev))
        eval_scores = self.split_scores(predictions, ~self.is_dev)
        row = [
            label,
            format_percent(compute_eer(*class_scores)),
            " to ".join(map(format_percent, estimates["d_eer"].interval)),
            *map(format_percent, compute_error_rates(*class_scores, threshold)),
            format_percent(np.mean(compute_error_rates(*eval_scores, dev_threshold))),
            sum(prediction.is_rejected for prediction in predictions),
        ]
        click.echo(row, err=True)
        return row


def evaluate_training_subsets(experiment):
    """Train the fusion on subsets of train. ``fvbsif compare`` has its row for all of train."""
    subsets = {
        "A fifth of train": subsample(experiment.train, 0.2),
        "No real attack": [entry for entry in experiment.train if entry.is_bonafide],
    }
    rows = []
    for label, entries in subsets.items():
        detector = experiment.train_fusion(entries, require_attacks=False)
        predictions = experiment.predict(detector.method_)
        rows.append(experiment.summarize_predictions(label, predictions, detector.threshold_))
    return Table.from_rows("Fusion (%)", SUMMARY_COLUMNS, rows)


def evaluate_small_training_sets(experiment, seed_count):
    """Train on 36 photos per seed, and test on eval, whose subjects are unseen."""
    test, rates = list(compress(experiment.test, ~experiment.is_dev)), []
    for seed in range(seed_count):
        detector = experiment.train_fusion(sample_few_shot_entries(experiment.train, seed))
        scores = collect_scores(experiment.predict(detector.method_, test))
        cells = format_rates(scores, get_bonafide_mask(test), detector.threshold_)
        rates.append(list(map(float, cells)))
        click.echo(rates[-1], err=True)
    rows = [["Mean", *np.mean(rates, axis=0)], ["Worst", *np.max(rates, axis=0)]]
    columns = ["", "D-EER", "APCER", "BPCER"]
    return Table.from_rows("From 36 photos of three subjects (%)", columns, rows)


def evaluate_ablations(experiment):
    """Test each variant on clean photos, and on photos with the robustness transforms."""
    augmented_test = assign_augmentations(experiment.test, ROBUSTNESS_TRANSFORMS)
    blocks = make_method(experiment.method_name).blocks
    backbones = tuple(block.name for block in blocks if isinstance(block.transformer, Backbone))
    textures = tuple(block.name for block in blocks if block.name not in backbones)
    variants = {
        "All": {},
        "Without the texture blocks": {"blocks": backbones},
        "Without the backbone": {"blocks": textures},
        "Without augmented samples": {"altered": False},
        "Without synthetic attacks": {"simulated": False},
        "Without either": {"altered": False, "simulated": False},
        "The face view alone": {"views": ("face",)},
    }
    rows = []
    for label, options in variants.items():
        detector, row = experiment.train_fusion(**options), [label]
        for entries in experiment.test, augmented_test:
            scores = collect_scores(experiment.predict(detector.method_, entries))
            row += format_rates(scores, experiment.is_bonafide, detector.threshold_)
        rows.append(row)
        click.echo(row, err=True)
    return Table.from_rows("Ablation (%)", ["", *RATE_COLUMNS], rows)


def evaluate_unexpected_inputs(experiment, london_checkout, clip_directory):
    """Count the decisions on out-of-distribution inputs."""
    detector = experiment.train_fusion()
    method = detector.method_
    annotated = [e for e in experiment.attach_bboxes(method, experiment.test) if e.boxes]

    def sample_class(is_bonafide, count):
        entries = [entry for entry in annotated if entry.is_bonafide == is_bonafide]
        return [entries[index] for index in sample_uniform_indices(len(entries), count)]

    def count_outcomes(label, predictions):
        counts = Counter(
            "unfamiliar"
            if prediction.status == "unfamiliar"
            else replace(prediction, threshold=detector.threshold_).decision
            for prediction in predictions
        )
        outcomes = "bonafide", "attack", "unfamiliar", "rejected"
        return [label, counts.total(), *(counts[outcome] for outcome in outcomes)]

    input_sets = [
        *unexpected_inputs.iter_faceless_sets(sample_class(True, 500)),
        *unexpected_inputs.iter_wrong_bbox_sets(sample_class(False, 600)),
    ]
    if london_checkout and clip_directory:
        input_sets += unexpected_inputs.iter_other_camera_sets(london_checkout, clip_directory)
    bonafide_predictions = compress(experiment.predict(method), experiment.is_bonafide)
    rows = [count_outcomes("Live photos", bonafide_predictions)]
    for label, entries in input_sets:
        rows.append(count_outcomes(label, experiment.predict_uncached(method, entries)))
    columns = ["", "Samples", "Accepted", "Called attacks", "Unfamiliar", "Otherwise rejected"]
    return Table.from_rows("Unexpected input", columns, rows)


def evaluate_scenes(experiment):
    """Draw other surroundings into the test photos, and detect their faces again."""
    detector = experiment.train_fusion()
    annotated = [e for e in experiment.attach_bboxes(detector.method_, experiment.test) if e.boxes]

    def draw_scene(name, index, image):
        scene = AnnotatedImage(image, annotated[index].boxes)
        return scenes.apply_scene(name, scene, np.random.default_rng(index)).image

    rows = []
    for name in scenes.SCENES:
        entries = [
            replace(entry, boxes=None, transform=partial(draw_scene, name, index))
            for index, entry in enumerate(annotated)
        ]
        scores = collect_scores(experiment.predict_uncached(detector.method_, entries))
        rows.append([name, *format_rates(scores, get_bonafide_mask(entries), detector.threshold_)])
        click.echo(rows[-1], err=True)
    return Table.from_rows("Other surroundings (%)", ["", "D-EER", "APCER", "BPCER"], rows)


def evaluate_transforms(experiment):
    """Apply each robustness transform to the test photos, and detect their faces again."""
    detector, rows = experiment.train_fusion(), []
    for name, transform in ROBUSTNESS_TRANSFORMS.items():
        entries = assign_augmentations(experiment.test, {name: transform})
        scores = collect_scores(experiment.predict_uncached(detector.method_, entries))
        rows.append([name, *format_rates(scores, experiment.is_bonafide, detector.threshold_)])
        click.echo(rows[-1], err=True)
    return Table.from_rows("Transformed photos (%)", ["", "D-EER", "APCER", "BPCER"], rows)


def evaluate_streams(experiment):
    """Stream each test clip to ``Detector.watch``. Its frame rate is lower than a camera's."""
    detector, clips = experiment.train_fusion(), defaultdict(dict)
    for entry in experiment.test:
        clip_name, _, frame_index = entry.path.stem.rpartition("_")
        clips[entry.is_bonafide, clip_name][int(frame_index)] = entry.path

    def watch_clip(paths_by_index):
        """Return the counts of frames and of accepted ones, and the index of the first of those."""
        frames = (read_frames(path, 1)[0].image for _, path in sorted(paths_by_index.items()))
        decisions = [state.decision for state in detector.watch(frames)]
        first_index = [*decisions, "bonafide"].index("bonafide")
        return len(decisions), decisions.count("bonafide"), first_index

    results = np.array(list(experiment.executor.map_local(watch_clip, clips.values())))
    is_bonafide, rows = np.array([label for label, _ in clips]), []
    for label, class_mask in ("Live", is_bonafide), ("Prints", ~is_bonafide):
        frame_counts, accepted_counts, first_indices = results[class_mask].T
        latencies = first_indices[accepted_counts > 0] + 1
        latency_cells = (np.median(latencies), latencies.max()) if len(latencies) else (None, None)
        acceptance_rate = format_percent(accepted_counts.sum() / frame_counts.sum())
        rows.append([label, len(frame_counts), len(latencies), acceptance_rate, *latency_cells])
    columns = ["", "Clips", "Ever accepted", "Frames accepted, %", "Median first frame", "Latest"]
    return Table.from_rows("Detector.watch", columns, rows)


def evaluate_background_controls(experiment):
    """Test whether the fusion's decision depends on the background."""
    fusion, rng = experiment.train_fusion().method_, np.random.default_rng(0)
    rows = [experiment.summarize_predictions("Unchanged", experiment.predict(fusion))]
    train, test = (experiment.attach_bboxes(fusion, e) for e in (experiment.train, experiment.test))
    donors_by_class = {
        is_bonafide: [entry for entry in test if entry.boxes and entry.is_bonafide == is_bonafide]
        for is_bonafide in (True, False)
    }

    def swap_background(entry, same_class):
        donors = donors_by_class[entry.is_bonafide == same_class]
        donor = donors[rng.integers(len(donors))]
        transform = partial(backgrounds.replace_background, bbox=entry.boxes, donor=donor)
        return replace(entry, transform=transform)

    def remove_foreground(entry):
        return replace(entry, transform=partial(backgrounds.remove_foreground, bbox=entry.boxes))

    def apply_control(control, entries):
        return [control(entry) if entry.boxes else entry for entry in entries]

    def append_row(label, method, control):
        predictions = experiment.predict_uncached(method, apply_control(control, test))
        rows.append(experiment.summarize_predictions(label, predictions))

    append_row("Background of the other class", fusion, partial(swap_background, same_class=False))
    append_row("Background of the same class", fusion, partial(swap_background, same_class=True))

    # The out-of-distribution check would reject every photo whose face is removed.
    unchecked_fusion = copy(fusion)
    unchecked_fusion.familiarity_ = None
    append_row("Background alone, as trained", unchecked_fusion, remove_foreground)
    wide_method = make_method(
        experiment.method_name, views=("wide",), altered=False, simulated=False
    )
    wide_method.set_params(familiarity=None)
    result = experiment.trainer.fit(wide_method, apply_control(remove_foreground, train))
    append_row("Background alone, trained on it", result.method, remove_foreground)
    return Table.from_rows("Controls (%)", SUMMARY_COLUMNS, rows)


def evaluate_pruning(experiment):
    rows = [
        experiment.summarize_predictions(label, experiment.fit_and_predict("fvbsif", **options))
        for label, options in {"fvbsif": {}, "fvbsif, prune=False": {"prune": False}}.items()
    ]
    return Table.from_rows("Pruning (%)", SUMMARY_COLUMNS, rows)


def compare_filters(experiment, original_directory, filter_sets):
    """Compare our filters with Kannala and Rahtu's, in two methods."""
    options_by_method = {
        "fvbsif": {"n_components": 256, "max_descriptors": 128_000},
        "bsif-cepstrum": {"blocks": ("bsif",)},
    }
    rates = []
    for size, bit_count in filter_sets:
        runs = [
            experiment.fit_and_predict(
                name, filter_size=size, n_bits=bit_count, filters=filters, **options
            )
            for name, options in options_by_method.items()
            for filters in (None, original_directory)
        ]
        rates.append([compute_eer(*experiment.split_scores(predictions)) for predictions in runs])
    labels = [f"{size}x{size}, {bit_count} bits" for size, bit_count in filter_sets] + ["Mean"]
    rates.append(np.mean(rates, axis=0))
    rows = [[label, *map(format_percent, row)] for label, row in zip(labels, rates, strict=True)]
    columns = [
        f"{features}, {filters}"
        for features in ("Fisher", "Histogram")
        for filters in ("ours", "originals")
    ]
    return Table.from_rows("D-EER by filter set (%)", ["Set", *columns], rows)


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(TABLE_NAMES))
@make_fraction_option(1.0)
@click.option("--test-fraction", type=float, help="Another fraction for the test photos.")
@click.option("-m", "--method", default="fvbsif-fusion", help="Or fvbsif-mobile.")
@click.option("--model", type=Path, help="A model file of that method, to save training it.")
@click.option("--dev-only", is_flag=True, help="Leave eval unseen, to choose settings.")
@click.option("--originals", type=Path, help="The original filters' directory, for `filters`.")
@click.option(
    "--filter-set",
    "filter_sets",
    type=(int, int),
    multiple=True,
    default=FILTER_SETS,
    metavar="SIZE BITS",
    help="A row of `filters`.",
)
@click.option("--seeds", default=10, help="The number of models of `few`.")
@click.option("--checkpoints", type=Path, help="The directory of checkpoints to resume from.")
@click.option("--london", type=Path, help="A checkout of debruine/webmorphR.stim.")
@click.option("--clips", type=Path, help="asl_gestures of intel-iot-devkit/sample-videos.")
def main(
    tables,
    fraction,
    test_fraction,
    method,
    model,
    dev_only,
    originals,
    filter_sets,
    seeds,
    checkpoints,
    london,
    clips,
):
    if "filters" in tables and not originals:
        raise click.UsageError("The table `filters` needs --originals.")
    test_groups = ("dev",) if dev_only else ("dev", "eval")
    experiment = NuaaExperiment(checkpoints, fraction, test_fraction, test_groups, method, model)
    click.echo(f"NUAA: {len(experiment.train)} training and {len(experiment.test)} test photos\n")
    table_builders = {
        "fusion": evaluate_training_subsets,
        "controls": evaluate_background_controls,
        "pruning": evaluate_pruning,
        "few": partial(evaluate_small_training_sets, seed_count=seeds),
        "ablation": evaluate_ablations,
        "watching": evaluate_streams,
        "scenes": evaluate_scenes,
        "transforms": evaluate_transforms,
        "unexpected": partial(
            evaluate_unexpected_inputs, london_checkout=london, clip_directory=clips
        ),
        "filters": partial(compare_filters, original_directory=originals, filter_sets=filter_sets),
    }
    for name in tables or ["fusion"]:
        click.echo(f"{table_builders[name](experiment)}\n")


if __name__ == "__main__":
    main()
