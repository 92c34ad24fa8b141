"""Training, scoring, saving and loading without Bob's runner."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from ._utils.parallel import ParallelExecutor
from .explanation import Explanation, explain_entry
from .io.batch import make_entries
from .method import Method
from .model_file import ModelContent, read_model, write_model
from .presets import METHODS, OPTIONS, Options, make_method
from .training.calibration import (
    NO_ATTACKS_WARNING,
    Calibration,
    calibrate_on_dev,
    calibrate_on_folds,
    has_enough_samples,
    validate_apcer,
)
from .training.checkpoints import get_library_versions
from .training.fitting import TrainingResult
from .training.labels import make_labelled_entries
from .training.provenance import summarize_training_data
from .training.trainer import Trainer
from .training.watching import State, watch_frames
from .types import Boxes, Entry, PathLike, Prediction, SampleMetadata, Source


@dataclass(eq=False, repr=False)
class Detector(Options, ClassifierMixin, BaseEstimator):
    """A presentation attack detector: a :class:`Method` with a threshold and a model file.

    It is a scikit-learn classifier whose positive class is bona fide. A fitted detector may be
    called from several threads.

    Parameters
    ----------
    method
        ``"fvbsif-fusion"``, ``"fvbsif-mobile"``, ``"fvbsif"``, ``"bsif-cepstrum"``,
        ``"bsif-cepstrum-iris"``, ``"lbp"`` or ``"colour-lbp"``; or a :class:`Method`.
    apcer
        The target APCER of the threshold, as a fraction. By default it is set at the D-EER.
    n_jobs
        The number of threads; by default, one per core.
    **options
        Those of :class:`Options`. None keeps the method's value.

    Attributes
    ----------
    method_ : Method
        The fitted copy of the method.
    threshold_ : float
        The minimum score of a bona fide decision. It may be assigned.
    calibration_ : Calibration
        The threshold's origin and its expected error rates. Print it.
    provenance_ : dict
        The training data's counts, frame size and rejected files, and library versions.
    classes_ : ndarray of shape (2,)
        The labels of attacks and of bona fide samples.
    """

    method: str | Method = "fvbsif-fusion"
    apcer: float | None = None
    n_jobs: int | None = None

    def fit(
        self,
        X: Sequence[Source],
        y: Any,
        groups: Sequence[Any] | None = None,
        boxes: Sequence[Boxes] | None = None,
        attack_types: Sequence[str | None] | None = None,
    ) -> Self:
        """Train, and calibrate the threshold by subject-disjoint cross-validation.

        Rejected samples are left out.

        Parameters
        ----------
        X, boxes
            As for :meth:`judge`.
        y
            One label per sample: True or 1 for bona fide, and False, 0 or -1 for an attack.
        groups
            The subject of each sample.
        attack_types
            The species of each attack, such as ``"print"``; ignored for bona fide samples.
            ``apcer`` then bounds the worst species.

        Returns
        -------
        Detector
            This estimator.
        """
        method = make_method(self.method, **{name: getattr(self, name) for name in OPTIONS})
        entries, classes = make_labelled_entries(X, y, groups, boxes, attack_types)
        trainer = Trainer(ParallelExecutor(self.n_jobs))
        model = _train_model(trainer, method, entries, (), self.apcer, None)
        self._set_model(model._replace(classes=classes))
        if all(entry.is_bonafide for entry in entries):
            warnings.warn(NO_ATTACKS_WARNING, stacklevel=2)
        return self

    @classmethod
    def from_entries(
        cls,
        method: Method,
        train: Sequence[Entry],
        dev: Sequence[Entry] = (),
        *,
        apcer: float | None = None,
        trainer: Trainer | None = None,
        data_name: str | None = None,
        result: TrainingResult | None = None,
        test_robustness: bool = True,
    ) -> Self:
        """Train on a database's entries. The threshold is from ``dev`` if that is large enough.

        If ``result`` has ``method`` already fitted to ``train``, only the threshold is selected.
        ``test_robustness`` also measures the rates on transformed samples, which affect neither
        the scores nor the threshold.
        """
        trainer = trainer or Trainer(ParallelExecutor())
        return cls._from_model(
            _train_model(trainer, method, train, dev, apcer, data_name, result, test_robustness)
        )

    def judge(self, X: Sequence[Source], boxes: Sequence[Boxes] | None = None) -> list[Prediction]:
        """Score samples, with the decision, status and box of each.

        Parameters
        ----------
        X
            Photos or videos. Each is a path, ``bytes`` or a binary file object with a file's
            content, a ``(height, width, 3)`` RGB uint8 array, or a
            ``(frame_count, height, width, 3)`` array.
        boxes
            For each sample, ``(x, y, width, height)`` in pixels, or None to detect faces. A box
            that is too small or mostly outside the frame is ``invalid-box``. The fusion rejects a
            box without a face as ``unfamiliar``; the papers' methods score it.

        Returns
        -------
        list of Prediction
            One per sample.
        """
        return self.judge_entries(make_entries(X, boxes), ParallelExecutor(self.n_jobs))

    def judge_entries(
        self, entries: Sequence[Entry], executor: ParallelExecutor
    ) -> list[Prediction]:
        """Like :meth:`judge`, for a database's entries."""
        check_is_fitted(self)
        predictions = executor.map(self.method_.judge_entry, entries, len(entries), "Scoring")
        return [replace(prediction, threshold=self.threshold_) for prediction in predictions]

    def decision_function(
        self, X: Sequence[Source], boxes: Sequence[Boxes] | None = None
    ) -> np.ndarray:
        """Score samples.

        Parameters
        ----------
        X, boxes
            As for :meth:`judge`.

        Returns
        -------
        ndarray of shape (sample_count,)
            Higher is more bona fide, and -100 is a rejected sample.
        """
        return np.array([prediction.score for prediction in self.judge(X, boxes)])

    def predict(self, X: Sequence[Source], boxes: Sequence[Boxes] | None = None) -> np.ndarray:
        """Classify samples at ``threshold_``.

        Parameters
        ----------
        X, boxes
            As for :meth:`judge`.

        Returns
        -------
        ndarray of shape (sample_count,)
            Values of ``classes_``. A rejected sample is an attack.
        """
        is_accepted = [prediction.decision == "bonafide" for prediction in self.judge(X, boxes)]
        return self.classes_[np.array(is_accepted, int)]

    def transform(self, X: Sequence[Source], boxes: Sequence[Boxes] | None = None) -> np.ndarray:
        """Extract the features that the classifier receives, before it scales them.

        Parameters
        ----------
        X, boxes
            As for :meth:`judge`.

        Returns
        -------
        ndarray of shape (sample_count, feature_count)
            The float32 features of the largest face, averaged over a video's frames. A row is NaN
            if the sample is rejected, except as ``unfamiliar``.
        """
        return self.transform_entries(make_entries(X, boxes), ParallelExecutor(self.n_jobs))[0]

    def transform_entries(
        self, entries: Sequence[Entry], executor: ParallelExecutor
    ) -> tuple[np.ndarray, list[SampleMetadata]]:
        """Like :meth:`transform`, for a database's entries. Also return the status of each."""
        check_is_fitted(self)
        method, samples = self.method_, []
        matrix = np.full((len(entries), sum(method.classifier_.block_sizes_)), np.nan, np.float32)
        results = executor.map(method.extract_mean_features, entries, len(entries), "Encoding")
        for row, features in zip(matrix, results, strict=True):
            if not features.is_rejected:
                row[:] = features.rows[0]
            samples.append(SampleMetadata(**features.get_metadata()))
        return matrix, samples

    def watch(self, frames: Iterable[np.ndarray]) -> Iterator[State]:
        """Track a face in a camera stream, and accumulate a decision.

        A face is accepted once eight consecutive scored frames pass, which takes 0.7 s at 30
        frames per second. The count restarts when the face is lost or changes. Repeated frames and
        the unlit frames of a strobe do not count.

        Parameters
        ----------
        frames
            ``(height, width, 3)`` RGB uint8 images.

        Yields
        ------
        State
            One per frame, before the next frame is requested.
        """
        check_is_fitted(self)
        return watch_frames(self.method_, self.threshold_, frames)

    def explain(self, item: Source, box: Boxes = None) -> Explanation:
        """Attribute one sample's score to the blocks and the pixels.

        Parameters
        ----------
        item, box
            One sample and its box, as for :meth:`judge`.

        Returns
        -------
        Explanation
            The additive contributions to the score. For an ``unfamiliar`` sample, also its distance
            from the training data. Any other rejection raises ValueError.
        """
        check_is_fitted(self)
        (explanation,) = ParallelExecutor(self.n_jobs).map_local(
            lambda entry: explain_entry(self.method_, self.threshold_, entry),
            make_entries([item], [box]),
        )
        return explanation

    @property
    def threshold_(self) -> float:
        return self.calibration_.threshold

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        check_is_fitted(self)
        self.calibration_: Calibration = Calibration(float(value), "set manually")
        # The eval group's error rates were measured at the previous threshold.
        self.provenance_: dict[str, Any] = {
            key: item for key, item in self.provenance_.items() if key != "eval"
        }

    def save(self, path: PathLike) -> None:
        """Write the model file atomically.

        Parameters
        ----------
        path
            The file to create or replace.
        """
        check_is_fitted(self)
        write_model(
            path, ModelContent(self.method_, self.calibration_, self.provenance_, self.classes_)
        )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model file, which runs no code.

        Parameters
        ----------
        path
            A file of :meth:`save`, ``fvbsif train`` or Bob's runner, of any released format.

        Returns
        -------
        Detector
            A fitted detector.
        """
        return cls._from_model(read_model(path))

    @classmethod
    def _from_model(cls, model: ModelContent) -> Self:
        """Return a fitted detector whose parameters would train the same method again."""
        method, apcer = model.method, model.provenance.get("apcer")
        if method.options is None or method.name not in METHODS:
            detector = cls(clone(method), apcer)
        else:
            detector = cls(method.name, apcer)
            detector.set_params(**{name: method.options.get(name) for name in OPTIONS})
        detector._set_model(model)
        return detector

    def _set_model(self, model: ModelContent) -> None:
        self.method_, self.calibration_, self.provenance_, self.classes_ = model
        self.method_.classes_ = self.classes_


def _train_model(
    trainer: Trainer,
    method: Method,
    train: Sequence[Entry],
    dev: Sequence[Entry],
    apcer: float | None,
    data_name: str | None,
    result: TrainingResult | None = None,
    test_robustness: bool = True,
) -> ModelContent:
    validate_apcer(apcer)
    uses_dev = has_enough_samples(dev)
    result = result or trainer.fit(
        method, train, cross_validate=not uses_dev, test_robustness=test_robustness
    )
    groups: dict[str, Any] = {"train": (train, result.samples)}
    if uses_dev:
        predictions = trainer.score(result.method, dev, "dev")
        groups["dev"] = dev, predictions
        calibration = calibrate_on_dev(
            trainer, result, train, dev, predictions, apcer, test_robustness
        )
    else:
        calibration = calibrate_on_folds(train, result, apcer, has_unused_dev=bool(dev))
    provenance = {
        "data": data_name,
        "apcer": apcer,
        **summarize_training_data(groups),
        "copies": result.augmented_counts,
        "versions": get_library_versions(),
    }
    return ModelContent(result.method, calibration, provenance, np.array([False, True]))
