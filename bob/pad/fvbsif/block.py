"""One block of a method's feature vector: a transformer on one view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._utils.estimator import Step, iter_estimators
from ._utils.validation import validate_positive, validate_type
from .algorithm.per_frame import transform_frames
from .algorithm.scaling import VectorPart
from .preprocessor.cropper import Cropper
from .preprocessor.network_view import parse_network_view
from .types import FaceCrops


@dataclass(eq=False, repr=False)
class Block(Step):
    """A transformer that extracts features from one view of each frame.

    Parameters
    ----------
    name
        Identifies the block in messages, explanations and the option ``blocks``.
    transformer
        It receives a list of ``(height, width, 3)`` RGB uint8 crops, and returns a
        ``(crop_count, feature_count)`` matrix. It may be a Pipeline or a tuple of steps, and is
        fitted on the training crops.
    view
        The cropper's view that it receives; by default the face or iris.
    weight
        Its relative fraction of the total variance. If any block has a weight or is a
        :class:`Backbone` or :class:`PretrainedNetwork`, all blocks are centred and scaled, and the
        default weight is 1.
    """

    name: str
    transformer: Any
    view: str | None = None
    weight: float | None = None

    @property
    def steps(self) -> list[Any]:
        """The transformer, or the flattened steps of its Pipeline or tuple."""
        return _flatten_steps(self.transformer)

    @property
    def has_vector_parts(self) -> bool:
        return getattr(self.steps[-1], "vector_parts", None) is not None

    def validate_parameters(self) -> None:
        validate_type("Block.name", self.name, str)
        if self.weight is not None:
            validate_positive(f"The weight of block {self.name}", self.weight)
        for step in self.steps or [None]:
            if isinstance(step, type) or not hasattr(step, "transform"):
                raise ValueError(
                    f"The block {self.name} needs an object with a transform method, got "
                    f"{step!r}. Wrap a function in scikit-learn's FunctionTransformer."
                )
        if len(views := self._find_explicit_views()) > 1:
            raise ValueError(f"The block {self.name} has conflicting views: {sorted(views)}.")

    def resolve_view(self, cropper: Cropper) -> str:
        """Return the view that the block or one of its steps sets, or else the default view."""
        return next(iter(self._find_explicit_views() or cropper.VIEWS))

    def accepts(self, frame: FaceCrops) -> bool:
        """Return whether the crop is large enough for the first step."""
        first_step = self.steps[0]
        return not hasattr(first_step, "accepts") or first_step.accepts(frame.get_view(self.view))

    def run_steps(self, frames: Sequence[FaceCrops], step_count: int | None = None) -> list[Any]:
        """Return each frame's output of the first ``step_count`` steps, by default of all."""
        values: list[Any] = [frame.get_view(self.view) for frame in frames]
        if getattr(self.steps[0], "reads_frames", False):
            values = [
                replace(frame, views={str(self.view): crop})
                for frame, crop in zip(frames, values, strict=True)
            ]
        try:
            for step in self.steps[:step_count]:
                values = transform_frames(step, values)
        except ValueError as error:
            raise ValueError(f"In the block {self.name}: {error}") from error
        return values

    def extract_features(self, frames: Sequence[FaceCrops]) -> np.ndarray:
        """Return the ``(frame_count, feature_count)`` float32 features."""
        outputs = self.run_steps(frames)
        shape, *other_shapes = shapes = sorted({np.shape(output) for output in outputs})
        if other_shapes or len(shape) != 1 or not shape[0]:
            raise ValueError(
                f"The block {self.name} must return one vector of fixed length per crop, got "
                f"shape {' and '.join(map(str, shapes))}."
            )
        return np.array(outputs, np.float32)

    def get_vector_parts(self, feature_count: int) -> list[VectorPart]:
        """Return the segments of the block's vector that are scaled separately."""
        if self.has_vector_parts:
            return self.steps[-1].vector_parts()
        return [VectorPart(feature_count)]

    def _find_explicit_views(self) -> set[str]:
        steps = [step for step in iter_estimators(self) if isinstance(step, Step)]
        if parse_network_view(self.view):  # It is from a step, whose parameters may change.
            steps.remove(self)
        return {view for step in steps if (view := getattr(step, "view", None))}


def _flatten_steps(transformer: Any) -> list[Any]:
    if hasattr(transformer, "steps"):
        from sklearn.pipeline import Pipeline  # Slow to import, so the named methods use tuples.

        # A subclass of Pipeline may override transform, so it stays one step.
        if type(transformer) is Pipeline:
            transformer = [s for _, s in transformer.steps if s not in (None, "passthrough")]
    if not isinstance(transformer, list | tuple):
        return [transformer]
    return [inner_step for step in transformer for inner_step in _flatten_steps(step)]
