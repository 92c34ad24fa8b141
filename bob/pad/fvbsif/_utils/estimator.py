"""Base classes of the package's estimators."""

from collections.abc import Callable, Iterator
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.metaestimators import available_if

from ..types import SampleMetadata
from .archive import read_archive, write_archive
from .samples import deserialize_sample, serialize_sample

#: The parameters that may be a path. ``load_resources`` replaces the path by the file's content.
RESOURCE_PARAMETERS = frozenset({"filters", "network", "face_detector"})


class Step(BaseEstimator):
    """An estimator that can be stored in a model file, and wrapped by ``bob.pipelines.wrap``."""

    def __init_subclass__(cls, **options: Any) -> None:
        # These hooks describe the parent's features. As with __eq__ and __hash__, a subclass that
        # computes other features does not inherit them.
        for hook in "trace", "vector_parts":
            if hasattr(cls, hook) and not _is_hook_valid(cls, hook, "transform", "extract_frame"):
                setattr(cls, hook, None)
        super().__init_subclass__(**options)

    def validate_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid."""

    def validate_fitted_state(self) -> None:
        """Raise ValueError if the fitted attributes, as read from a file, are inconsistent."""

    def load_resources(self) -> None:
        """Replace each parameter that names a file or a download by its content, in place."""

    def _more_tags(self) -> dict[str, Any]:
        # Bob's nested wrappers call this method only, so subclasses must extend its result.
        return {
            "bob_checkpoint_extension": ".npz",
            "bob_features_save_fn": _save_output,
            "bob_features_load_fn": _load_output,
        }

    def __sklearn_tags__(self) -> Any:
        # This replaces _more_tags from scikit-learn 1.6, whose checks require both in one class.
        return super().__sklearn_tags__()


class StatelessStep(TransformerMixin, Step):
    """A transformer that needs no fitting, unless a subclass overrides ``fit``."""

    @property
    def requires_fit(self) -> bool:
        return type(self).fit is not StatelessStep.fit

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing, and return the estimator."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _more_tags(self) -> dict[str, Any]:
        tags = {"requires_fit": self.requires_fit, "stateless": not self.requires_fit}
        return super()._more_tags() | tags

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.requires_fit
        return tags


class SupervisedStep(Step):
    """An estimator whose ``fit`` needs the labels."""

    def _more_tags(self) -> dict[str, Any]:
        return super()._more_tags() | {"bob_fit_extra_input": (("y", "is_bonafide"),)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def hide_if_overridden(*method_names: str) -> Callable[[Any], Any]:
    """Remove a hook from subclasses that override a method which the hook would bypass.

    A subclass that overrides the hook as well keeps it.
    """

    def wrap_hook(hook: Any) -> Any:
        def is_available(estimator: Any) -> bool:
            return _is_hook_valid(type(estimator), hook.__name__, *method_names)

        return available_if(is_available)(hook)

    return wrap_hook


def _is_hook_valid(cls: type, hook_name: str, *method_names: str) -> bool:
    """Return whether none of the methods precedes the hook in the MRO of ``cls``."""
    names = {hook_name, *method_names}
    return hook_name in next(filter(names.intersection, map(vars, cls.__mro__)))


def iter_estimators(value: Any, *, fitted: bool = False) -> Iterator[Any]:
    """Yield each estimator in ``value`` and, recursively, those among its parameters.

    With ``fitted``, a ``Step``'s attribute ``NAME_`` replaces its parameter ``NAME``.
    """
    if isinstance(value, list | tuple):
        for item in value:
            yield from iter_estimators(item, fitted=fitted)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        for name, item in value.get_params(deep=False).items():
            if fitted and isinstance(value, Step):
                item = getattr(value, f"{name}_", item)
            yield from iter_estimators(item, fitted=fitted)


def _save_output(output: Any, path: str) -> None:
    write_archive(path, serialize_sample(output) if isinstance(output, SampleMetadata) else output)


def _load_output(path: str) -> Any:
    content = read_archive(path)
    return deserialize_sample(content) if isinstance(content, dict) else content
