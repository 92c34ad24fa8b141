"""Test models across databases: ``python benchmarks/transfer.py COMMAND``."""

from dataclasses import replace
from pathlib import Path

import click
import london
from nuaa import (
    assign_augmentations,
    collect_scores,
    format_rates,
    make_fraction_option,
    read_entries,
)

from bob.pad.fvbsif import Detector
from bob.pad.fvbsif._utils.parallel import ParallelExecutor
from bob.pad.fvbsif.augmentation.transforms import ROBUSTNESS_TRANSFORMS
from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.evaluation.tables import Table
from bob.pad.fvbsif.io.batch import make_entries
from bob.pad.fvbsif.io.reader import read_frames
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training.labels import get_bonafide_mask
from bob.pad.fvbsif.training.trainer import Trainer
from bob.pad.fvbsif.types import Entry

COLUMNS = ["", "D-EER", "APCER", "BPCER"]


def measure_rates(detector, predictions, entries):
    scores = collect_scores(predictions)
    return format_rates(scores, get_bonafide_mask(entries), detector.threshold_)


def evaluate_databases(trainer, detector, fraction):
    """Return the rates on FAPA's eval group, and on a ``fraction`` of NUAA's capture 3."""
    test_sets = {
        "FAPA": open_database("fapa").entries("eval"),
        "NUAA": read_entries(fraction, "dev", "eval"),
    }
    rows = [
        [name, *measure_rates(detector, trainer.score(detector.method_, entries, name), entries)]
        for name, entries in test_sets.items()
    ]
    return Table.from_rows("At the model's own threshold (%)", COLUMNS, rows)


@click.group(help=__doc__)
@click.option("--checkpoints", type=Path, help="The directory of checkpoints to resume from.")
@click.pass_context
def main(context, checkpoints):
    context.obj = Trainer(ParallelExecutor(), checkpoints)


@main.command("model")
@click.argument("model_path", type=Path)
@make_fraction_option(1.0)
@click.pass_obj
def evaluate_model(trainer, model_path, fraction):
    """Test a model file on both databases."""
    click.echo(evaluate_databases(trainer, Detector.load(model_path), fraction))


@main.command("transforms")
@click.argument("model_path", type=Path)
@click.pass_obj
def evaluate_transforms(trainer, model_path):
    """Test a model file on one frame of each of FAPA's eval videos, under each transform."""
    detector, map_items = Detector.load(model_path), trainer.executor.map_local

    def read_photo(entry):
        return replace(entry, source=read_frames(entry.path, 1)[0].image)

    photos, rows = list(map_items(read_photo, open_database("fapa").entries("eval"))), []
    for name, transform in ({"Unchanged": None} | ROBUSTNESS_TRANSFORMS).items():
        entries = assign_augmentations(photos, {name: transform})
        predictions = map_items(detector.method_.judge_entry, entries)
        rows.append([name, *measure_rates(detector, predictions, entries)])
    click.echo(Table.from_rows("Transformed frames of FAPA (%)", COLUMNS, rows))


@main.command("combined")
@click.argument("london_checkout", type=Path)
@click.argument("clip_directory", type=Path)
@make_fraction_option(1.0)
@click.pass_obj
def evaluate_combined_training(trainer, london_checkout, clip_directory, fraction):
    """Train the fusion on NUAA, FAPA and the London set, and test it on live webcam clips too."""
    training_sets = {
        "nuaa": read_entries(fraction, "train"),
        "fapa": open_database("fapa").entries("train"),
        "london": [
            Entry(str(path), path, subject=path.name.partition("_")[0])
            for path in london.list_photos(london_checkout / "inst")
        ],
    }
    train = [
        replace(entry, subject=f"{name}/{entry.subject}")
        for name, entries in training_sets.items()
        for entry in entries
    ]
    detector = Detector.from_entries(make_method("fvbsif-fusion"), train, trainer=trainer)
    click.echo(evaluate_databases(trainer, detector, fraction))
    clips = make_entries(sorted(clip_directory.glob("*.mkv")))
    scores = collect_scores(trainer.score(detector.method_, clips, "clips"))
    click.echo(f"Webcam clips accepted: {(scores >= detector.threshold_).sum()} of {len(clips)}")


if __name__ == "__main__":
    main()
