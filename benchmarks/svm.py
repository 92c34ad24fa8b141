"""Time our SVM beside ``LinearSVC`` on NUAA's Fisher vectors: ``python benchmarks/svm.py``.

Each solver runs in its own process, and reads the same file of vectors.
"""

import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from measure import measure_wall_time, run_command
from nuaa import load_photos
from sklearn.svm import LinearSVC

from bob.pad.fvbsif import LinearClassifier
from bob.pad.fvbsif._utils.parallel import ParallelExecutor
from bob.pad.fvbsif.algorithm.row_file import RowFile
from bob.pad.fvbsif.algorithm.scaling import BlockLayout
from bob.pad.fvbsif.evaluation.tables import Table, format_number
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training.labels import get_bonafide_mask
from bob.pad.fvbsif.training.trainer import Trainer

COLUMNS = ["Vectors", "Ours, s", "LinearSVC, s", "Ratio", "Ours, GB", "LinearSVC, GB", "Cosine"]


def fit_streaming_svm(file, labels, feature_count):
    rows, classifier = RowFile(file), LinearClassifier()
    rows.shape = len(labels), feature_count
    classifier.fit_rows(rows, labels, BlockLayout([feature_count]))
    return classifier.coef_


def fit_linear_svc(file, labels, feature_count):
    rows = np.fromfile(file, np.float32).reshape(-1, feature_count)
    return LinearSVC(C=10, dual=True).fit(rows, labels).coef_


SOLVERS = {"ours": fit_streaming_svm, "liblinear": fit_linear_svc}


def run_solver(name, directory):
    """Fit the vectors in ``directory``, and write the time and the unit weights to NAME.npz."""
    LinearClassifier().fit(np.eye(2), [0, 1])  # Loads the kernels.
    labels, path = np.load(directory / "labels.npy"), directory / "rows"
    feature_count = path.stat().st_size // (4 * len(labels))
    with path.open("rb") as file:
        seconds, coef = measure_wall_time(SOLVERS[name], file, labels, feature_count)
    np.savez(directory / name, seconds=seconds, coef=coef.ravel() / np.linalg.norm(coef))


def write_vectors(directory, method, photos):
    def extract_vector(photo):
        return method.extract_features(method.crop_views(photo)).rows[0]

    np.save(directory / "labels.npy", get_bonafide_mask(photos))
    with (directory / "rows").open("wb") as file:
        for vector in ParallelExecutor().map_local(extract_vector, photos):
            vector.tofile(file)


def compare_solvers(directory):
    """Return the cells of ``COLUMNS`` after the first."""
    peak_gb, seconds, coefs = [], [], []
    for name in SOLVERS:
        peak_gb.append(run_command(sys.executable, __file__, "--worker", name, directory).peak_gb)
        with np.load(directory / f"{name}.npz") as result:
            seconds.append(float(result["seconds"]))
            coefs.append(result["coef"])
    return [*seconds, seconds[1] / seconds[0], *peak_gb, format_number(np.dot(*coefs), ".5f")]


@click.command(help=__doc__)
@click.option(
    "--vectors",
    "vector_counts",
    multiple=True,
    default=(200, 2000),
    help="The number of training vectors, for one row.",
)
@click.option("--worker", type=(str, Path), hidden=True)
def main(vector_counts, worker):
    if worker:
        run_solver(*worker)
        return
    photos, rows = load_photos("train", max(vector_counts)), []
    method = Trainer(ParallelExecutor()).fit(make_method("fvbsif"), photos[::10]).method
    for vector_count in vector_counts:
        subset = photos[:: max(vector_counts) // vector_count]
        with tempfile.TemporaryDirectory() as directory:
            write_vectors(Path(directory), method, subset)
            rows.append([len(subset), *compare_solvers(Path(directory))])
    title = f"Fitting Fisher vectors of {sum(method.classifier_.block_sizes_):,} values"
    click.echo(Table.from_rows(title, COLUMNS, rows))


if __name__ == "__main__":
    main()
