"""Time ``fvbsif score MODEL PHOTO`` from process start, beside another version.

    python benchmarks/startup.py /path/to/other/bin/fvbsif

Each version trains the default method on a few simulated photos. The versions then run in turn,
with their kernels cached and with an empty kernel cache. Python's bytecode is always cached.
With ``--files``, each also scores the photos or videos of that directory on one thread.
"""

import shlex
import tempfile
from pathlib import Path

import click
import numpy as np
from measure import run_command
from PIL import Image

from bob.pad.fvbsif.database.simulate import make_scene, simulate_print
from bob.pad.fvbsif.evaluation.tables import Table

PHOTO_PATH = "data/bonafide/0/photo.jpg"
# These shorten the training, and do not change the model's size.
TRAINING_OPTIONS = ("-s", "max_copies=10", "-s", "max_descriptors=10000")


def write_photos(directory):
    for subject in range(3):
        rng = np.random.default_rng(subject)
        image, _ = make_scene(subject, rng, size=(640, 480), face_width=175)
        for label, photo in {"bonafide": image, "attack": simulate_print(image, rng)}.items():
            path = directory / label / str(subject) / "photo.jpg"
            path.parent.mkdir(parents=True)
            Image.fromarray(photo).save(path, quality=90)


def run_version(directory, command, *arguments, is_cold=False, **options):
    variables = ["PYTHONDONTWRITEBYTECODE=", f"PYTHONPYCACHEPREFIX={directory}/bytecode"]
    if is_cold:
        variables.append(f"NUMBA_CACHE_DIR={tempfile.mkdtemp(dir=directory)}")
    return run_command("env", *variables, *command, *arguments, cwd=directory, **options)


def compare_startup(score, repeat_count):
    rows = []
    for label, is_cold in {"Cached": False, "Empty": True}.items():
        costs = [
            [score(model, PHOTO_PATH, is_cold=is_cold) for model in ("this", "other")]
            for _ in range(repeat_count)
        ]
        this, other = np.median(costs, axis=0)[:, :2].tolist()
        rows.append([label, this[0], other[0], *np.divide(this, other).tolist()])
    columns = ["Kernel cache", "This version", "Other version", "Ratio", "CPU ratio"]
    return Table.from_rows("One photo from process start, median seconds", columns, rows)


def compare_files(score, directories, repeat_count):
    def measure_ms(model, paths):
        """Return the CPU time per file, without that of the start-up."""
        first, total = (
            score(model, "-j", 1, *items, allowed_exit_codes=(0, 3)).cpu_seconds
            for items in (paths[:1], paths)
        )
        return 1000 * (total - first) / (len(paths) - 1)

    rows = []
    for directory in directories:
        paths, models = sorted(directory.absolute().iterdir()), ("this", "mobile", "other")
        times = [[measure_ms(model, paths) for model in models] for _ in range(repeat_count)]
        this, mobile, other = np.median(times, axis=0).tolist()
        rows.append([directory.name, this, mobile, other, this / other, mobile / other])
    columns = ["Files", "Fusion", "Mobile", "Other version", "Ratio", "Ratio of mobile"]
    return Table.from_rows("Each further file, median CPU ms", columns, rows)


@click.command(help=__doc__)
@click.argument("other_command")
@click.option("--repeats", "repeat_count", default=5, type=click.IntRange(1), show_default=True)
@click.option("--files", "file_directories", type=Path, multiple=True, help="Two files or more.")
def main(other_command, repeat_count, file_directories):
    commands = {"this": ["fvbsif"], "other": shlex.split(other_command)}
    commands |= {"mobile": ["fvbsif"]} if file_directories else {}
    with tempfile.TemporaryDirectory() as directory:
        write_photos(Path(directory, "data"))

        def score(model, *arguments, **options):
            return run_version(directory, commands[model], "score", model, *arguments, **options)

        for model, command in commands.items():
            method = "fvbsif-mobile" if model == "mobile" else "fvbsif-fusion"
            arguments = "train", "data", "-m", method, "-o", model, *TRAINING_OPTIONS
            run_version(directory, command, *arguments)
            score(model, PHOTO_PATH)
        click.echo(compare_startup(score, repeat_count))
        if file_directories:
            click.echo(compare_files(score, file_directories, repeat_count))


if __name__ == "__main__":
    main()
