"""The estimator that learns a codebook, and encodes bags of descriptors as Fisher vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._utils.estimator import Step, hide_if_overridden
from .._utils.parallel import ParallelExecutor, limit_library_threads
from .._utils.samples import get_frames, transform_samples
from .._utils.validation import MAX_SEED, validate_integer, validate_shapes
from ..extractor.dense import Descriptors
from .em import fit_gmm
from .fisher import compute_contributions, compute_gradients, normalize_gradients
from .mixture import FAST_CUTOFF, DiagonalGMM
from .pca import PCAProjection
from .pruning import learn_shortlists

Bag = Descriptors | np.ndarray

# More samples increase the training time and do not improve the codebook.
_MAX_CODEBOOK_SAMPLES = 4000


@dataclass(eq=False, repr=False)
class FisherEncoder(TransformerMixin, Step):
    """PCA and a Gaussian mixture that encode a bag of descriptors as a Fisher vector.

    Parameters
    ----------
    n_components
        The number of mixture components, K in the paper.
    pca_size
        The number of principal components.
    max_descriptors
        The number of descriptors that the codebook is fitted to, sampled from both classes.
    prune
        Compare each descriptor with a learned shortlist of components instead of all. It applies
        with at least 256 components and about 41,000 descriptors.
    seed
        Seeds the sampling and the k-means initialisation.
    """

    n_components: int = 1024
    pca_size: int = 64
    max_descriptors: int = 1_000_000
    prune: bool = True
    seed: int = 0

    def validate_parameters(self) -> None:
        validate_integer("n_components", self.n_components, 1, 8192)
        validate_integer("pca_size", self.pca_size, 1, 128)
        validate_integer("max_descriptors", self.max_descriptors, 2, 20_000_000)
        validate_integer("seed", self.seed, 0, MAX_SEED)

    def validate_fitted_state(self) -> None:
        validate_shapes(
            self,
            pca_axes_=(self.pca_axes_, (len(self.pca_mean_), self.pca_size)),
            means_=(self.means_, (self.n_components, self.pca_size)),
        )
        self._get_codebook()  # It validates the mixture and the router.
        if self.shortlists_.dtype != bool:
            raise ValueError("FisherEncoder.shortlists_ must be boolean.")
        if not np.isclose(total := self.weights_.sum(), 1, atol=1e-3):
            raise ValueError(f"FisherEncoder.weights_ must sum to 1, got {total:.4f}.")

    def fit(self, X: Sequence[Any], y: Any = None) -> Self:
        """Learn the codebook.

        Parameters
        ----------
        X
            The output of :class:`DenseBSIF`, or ``(descriptor_count, feature_count)`` arrays. At
            most 4,000 items are read, one at a time per thread.
        y
            Ignored.

        Returns
        -------
        FisherEncoder
            The fitted estimator.
        """
        return self._fit_codebook(X, ParallelExecutor())

    @hide_if_overridden("fit")
    def fit_lazily(self, X: Sequence[Any], executor: ParallelExecutor) -> Self:
        """Like :meth:`fit`, on the threads of ``executor``. :class:`Method` calls this hook.

        A subclass that overrides :meth:`fit` does not inherit it.
        """
        return self._fit_codebook(X, executor)

    def transform(self, X: Sequence[Any]) -> Any:
        """Encode each bag.

        Parameters
        ----------
        X
            As for :meth:`fit`.

        Returns
        -------
        list or numpy.ndarray
            The features of each photo or video, or a matrix if ``X`` holds single bags. A row has
            ``2 * n_components * pca_size`` float32 values.
        """
        return transform_samples(lambda bags: list(map(self.encode, bags)), X)

    def encode(self, bag: Bag) -> np.ndarray:
        """Return the normalised Fisher vector of one bag, which is a row of :meth:`transform`."""
        return normalize_gradients(self._compute_gradients(bag))

    def trace(self, bag: Bag, coef: np.ndarray) -> np.ndarray:
        """Attribute a linear score to the descriptors.

        Parameters
        ----------
        bag
            The descriptors of one frame.
        coef
            ``(2 * n_components * pca_size,)``.

        Returns
        -------
        numpy.ndarray
            ``(descriptor_count,)`` contributions, which sum to ``coef @ encode(bag)``.
        """
        _, gmm = self._get_codebook()
        gradients = self._compute_gradients(bag)
        contributions = [
            compute_contributions(gmm, batch, FAST_CUTOFF, gradients, coef, len(bag))
            for batch in self._iter_batches(bag)
        ]
        return np.concatenate(contributions)

    def __getstate__(self) -> dict[str, Any]:
        # The kernels' tables depend on the processor, and are several times the arrays' size.
        return {
            name: value for name, value in super().__getstate__().items() if name != "_codebook"
        }

    def _fit_codebook(self, X: Sequence[Any], executor: ParallelExecutor) -> Self:
        self.validate_parameters()
        rng = np.random.default_rng(self.seed)
        with limit_library_threads():
            chunks, bag_size = self._sample_descriptors(X, rng, executor)
            pca = PCAProjection.fit(chunks, self.pca_size)
            descriptors = pca.project_shuffled(chunks, rng)[: self.max_descriptors, : self.pca_size]
            del chunks
            gmm = fit_gmm(descriptors, self.n_components, rng, executor.map_local)
            if self.prune:
                gmm = learn_shortlists(gmm, descriptors, bag_size, rng, executor.map_local)
        self.pca_mean_, self.pca_axes_ = pca.mean, pca.axes
        self.weights_, self.means_, self.variances_ = gmm.parameters
        self.router_ = list(gmm.router.parameters) if gmm.router else None
        self.shortlists_ = gmm.shortlists
        self._codebook: tuple[PCAProjection, DiagonalGMM] = pca, gmm
        return self

    def _get_codebook(self) -> tuple[PCAProjection, DiagonalGMM]:
        """Return the PCA and the mixture, rebuilding them after unpickling or loading."""
        if not hasattr(self, "_codebook"):
            check_is_fitted(self)
            router = DiagonalGMM(*self.router_) if self.router_ else None  # type: ignore[arg-type]
            gmm = DiagonalGMM(self.weights_, self.means_, self.variances_, router, self.shortlists_)
            self._codebook = PCAProjection(self.pca_mean_, self.pca_axes_), gmm
        return self._codebook

    def _iter_batches(self, bag: Bag) -> Iterator[np.ndarray]:
        if not len(bag):
            raise ValueError("An image has no descriptors: it is smaller than the largest disc.")
        pca, _ = self._get_codebook()
        chunks = bag if isinstance(bag, Descriptors) else [_convert_bag(bag)]
        return pca.iter_batches(chunks, len(bag))

    def _compute_gradients(self, bag: Bag) -> np.ndarray:
        _, gmm = self._get_codebook()
        return compute_gradients(gmm, self._iter_batches(bag), FAST_CUTOFF)

    def _sample_descriptors(
        self, X: Sequence[Any], rng: np.random.Generator, executor: ParallelExecutor
    ) -> tuple[list[np.ndarray], float]:
        """Return a sample of each bag, and the median size of the bags."""
        indices = np.sort(rng.permutation(len(X))[:_MAX_CODEBOOK_SAMPLES])

        def sample_item(index: int) -> list[tuple[np.ndarray, int]]:
            bags, item_rng = get_frames(X[index]), np.random.default_rng([self.seed, index])
            quota = -(-self.max_descriptors // (len(indices) * max(len(bags), 1)))
            return [(_sample_bag(bag, quota, item_rng), len(bag)) for bag in bags]

        items = executor.map_local(sample_item, indices)
        samples = [(chunk, size) for item in items for chunk, size in item if size]
        if not samples:
            raise ValueError("The training images have no descriptors: they are too small.")
        return [chunk for chunk, _ in samples], float(np.median([size for _, size in samples]))


def _sample_bag(bag: Bag, count: int, rng: np.random.Generator) -> np.ndarray:
    if isinstance(bag, Descriptors):
        return bag.sample(count, rng)
    return rng.permutation(_convert_bag(bag))[:count].copy()


def _convert_bag(values: Any) -> np.ndarray:
    bag = np.asarray(values, np.float32)
    if bag.ndim != 2:
        raise ValueError(f"Each bag must be an (n, d) array of descriptors, got shape {bag.shape}.")
    if not np.isfinite(bag).all():
        raise ValueError("Descriptors must be finite.")
    return bag
