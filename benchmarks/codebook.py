"""Time GMM training beside three peers, on one core: ``python benchmarks/codebook.py``.

Ours trains on descriptors of NUAA's train group. A peer would complete only a few EM steps on
those, so it gets a fifth of them. It runs until it reaches our held-out likelihood, or for ten
times our time.
"""

import warnings

import click
import numpy as np
import vlfeat
from bob.learn.em import GMMMachine, KMeansMachine
from measure import measure_wall_time
from nuaa import load_photos
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from bob.pad.fvbsif import DenseBSIF, FaceCropper
from bob.pad.fvbsif._utils.parallel import limit_library_threads
from bob.pad.fvbsif.encoding.em import RELATIVE_VARIANCE_FLOOR, fit_gmm, run_em_step
from bob.pad.fvbsif.encoding.mixture import EXACT_CUTOFF, DiagonalGMM, split_batches
from bob.pad.fvbsif.encoding.pca import PCAProjection
from bob.pad.fvbsif.evaluation.tables import Table, format_number

#: A peer's timeout, in multiples of our training time.
TIMEOUT_FACTOR = 10
#: As in VLFeat's initialisation.
KMEANS_ITERATIONS = 5
#: The EM steps of one fit of scikit-learn, which ends with one more E-step.
SKLEARN_ITERATIONS = 3


def sample_descriptors(photos, count, rng):
    cropper, extractor = FaceCropper(size=175), DenseBSIF()
    bags = (extractor.extract_frame(cropper.crop(photo).frames[0]) for photo in photos)
    samples = [bag.sample(count // len(photos) + 1, rng) for bag in bags]
    return rng.permutation(np.concatenate(samples))[:count]


def compute_log_likelihood(parameters, x):
    """Return the mean per descriptor, or NaN if the training has diverged."""
    if not all(np.isfinite(values).all() for values in parameters):
        return np.nan
    gmm = DiagonalGMM(*parameters)
    statistics = (gmm.compute_statistics(batch, EXACT_CUTOFF) for batch in split_batches(x))
    return sum(item.log_likelihood for item in statistics) / len(x)


def make_sklearn_gmm(weights, means, variances, variance_floor):
    """Return a mixture that continues from these parameters, for SKLEARN_ITERATIONS per fit."""
    return GaussianMixture(
        len(weights),
        covariance_type="diag",
        tol=0,
        reg_covar=variance_floor,
        max_iter=SKLEARN_ITERATIONS,
        weights_init=weights / weights.sum(),
        means_init=means,
        precisions_init=1 / variances,
        warm_start=True,
    )


def fit_sklearn_estimator(estimator, x):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(x)


def iter_sklearn_parameters(x, component_count, variance_floor):
    kmeans = KMeans(
        component_count, init="random", n_init=1, max_iter=KMEANS_ITERATIONS, random_state=0
    )
    means = fit_sklearn_estimator(kmeans, x).cluster_centers_
    weights = np.full(component_count, 1 / component_count, np.float32)
    variances = np.full(means.shape, kmeans.inertia_ / x.size, np.float32)
    gmm = make_sklearn_gmm(weights, means, variances, variance_floor)
    while True:
        fit_sklearn_estimator(gmm, x)
        yield gmm.weights_, gmm.means_, gmm.covariances_


def iter_bob_parameters(x, component_count, variance_floor):
    # Its random initialisation picks equal descriptors, which leaves empty clusters and NaN.
    unique_rows = np.random.default_rng(0).permutation(np.unique(x, axis=0))
    centroids = unique_rows[:component_count].astype(float)
    kmeans = KMeansMachine(component_count, init_method=centroids, max_iter=KMEANS_ITERATIONS)
    gmm = GMMMachine(
        component_count,
        max_fitting_steps=1,
        k_means_trainer=kmeans,
        update_variances=True,
        update_weights=True,
        mean_var_update_threshold=variance_floor,
    )
    while True:
        gmm.fit(x)
        yield gmm.weights, gmm.means, gmm.variances


def compare_em_steps(gmm, x, variance_floor, rng):
    parameters = [values.astype(np.float32) for values in gmm.parameters]
    our_seconds, _ = measure_wall_time(run_em_step, gmm, x, variance_floor, rng)
    sklearn_gmm = make_sklearn_gmm(*parameters, variance_floor)
    sklearn_seconds, _ = measure_wall_time(fit_sklearn_estimator, sklearn_gmm, x)
    sklearn_seconds /= SKLEARN_ITERATIONS + 1
    return Table.from_rows(
        f"One EM step on {len(x):,} descriptors, in seconds",
        ["Ours", "scikit-learn", "Ratio"],
        [[our_seconds, sklearn_seconds, sklearn_seconds / our_seconds]],
    )


def train_peer(steps, held_out, target_likelihood, timeout_seconds):
    """Advance the iterator ``steps``. Return its total seconds and its final log-likelihood."""
    total_seconds, likelihood = 0.0, -np.inf
    while likelihood < target_likelihood and total_seconds < timeout_seconds:
        seconds, parameters = measure_wall_time(next, steps)
        total_seconds += seconds
        likelihood = compute_log_likelihood(parameters, held_out)
    return total_seconds, likelihood


@click.command(help=__doc__)
@click.option("--components", "component_count", default=1024, show_default=True)
@click.option("--descriptors", "descriptor_count", default=1_000_000, show_default=True)
@limit_library_threads()
def main(component_count, descriptor_count):
    rng, photos = np.random.default_rng(0), load_photos("train", 1000)
    x = sample_descriptors(photos[::2], descriptor_count, rng)
    held_out = sample_descriptors(photos[1::2], descriptor_count // 10, rng)
    projection = PCAProjection.fit([x], 64)
    x, held_out = projection.project_rows(x), projection.project_rows(held_out)
    variance_floor = RELATIVE_VARIANCE_FLOOR * x.var(axis=0).max()

    fit_gmm(x[:1000], 4, rng)  # Loads the kernels.
    our_seconds, gmm = measure_wall_time(fit_gmm, x, component_count, rng)
    target_likelihood = compute_log_likelihood(gmm.parameters, held_out)
    click.echo(f"{compare_em_steps(gmm, x[: len(held_out)], variance_floor, rng)}\n")

    peers = {"VLFeat": vlfeat.iter_gmm_parameters} if vlfeat.is_available() else {}
    peers |= {"scikit-learn": iter_sklearn_parameters, "bob.learn.em": iter_bob_parameters}
    subset, timeout_seconds = x[: descriptor_count // 5], TIMEOUT_FACTOR * our_seconds
    rows = [["Ours", len(x), our_seconds, 1.0, format_number(target_likelihood, ".3f")]]
    for name, iter_parameters in peers.items():
        steps = iter_parameters(subset, component_count, variance_floor)
        seconds, likelihood = train_peer(steps, held_out, target_likelihood, timeout_seconds)
        ratio = seconds / our_seconds
        rows.append([name, len(subset), seconds, ratio, format_number(likelihood, ".3f")])
        click.echo(f"{rows[0]} {rows[-1]}", err=True)
    columns = ["", "Descriptors", "Seconds", "Ratio", "Held-out log-likelihood"]
    note = "" if vlfeat.is_available() else vlfeat.UNAVAILABLE_NOTE
    click.echo(Table.from_rows("Training, initialisation included", columns, rows, note))


if __name__ == "__main__":
    main()
