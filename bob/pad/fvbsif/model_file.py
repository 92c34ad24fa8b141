"""The model file: writing, reading, validation, and migration of earlier formats."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from ._utils.archive import read_archive, write_archive
from ._utils.estimator import Step, iter_estimators
from ._utils.files import write_atomically
from ._utils.parallel import limit_library_threads
from ._utils.validation import validate_shapes
from .method import Method
from .networks.runtime import Network
from .serialization import deserialize_estimator, serialize_estimator
from .training.calibration import Calibration
from .types import CroppedSample, FaceCrops, PathLike

FORMAT_NAME = "bob.pad.fvbsif model"
FORMAT_VERSION = 3
#: The limit on the uncompressed size. The fusion takes 24 MiB.
MAX_MODEL_BYTES = 1 << 30


class ModelContent(NamedTuple):
    """The sections of a model file."""

    method: Method
    calibration: Calibration
    #: A description of the training data and the library versions.
    provenance: dict[str, Any]
    #: The labels of attacks and of bona fide samples.
    classes: np.ndarray


def write_model(path: PathLike, model: ModelContent) -> None:
    """Write a model file atomically, and only if it can be read again."""
    with write_atomically(path) as temporary_path:
        try:
            content = {
                "format": FORMAT_NAME,
                "format_version": FORMAT_VERSION,
                "method": serialize_estimator(model.method),
                "calibration": asdict(model.calibration),
                "provenance": model.provenance,
                "classes": np.array(model.classes.tolist()),  # Labels may have the dtype object.
            }
            write_archive(temporary_path, content)
            _parse_model(temporary_path)
        except ValueError as error:
            raise ValueError(f"Cannot save the model: {str(error).rstrip('.')}.") from error


def read_model(path: PathLike) -> ModelContent:
    """Read and validate a model file of any released format."""
    try:
        return _parse_model(path)
    except ValueError as error:
        raise ValueError(f"Cannot load the model '{path}': {str(error).rstrip('.')}.") from error


def _parse_model(path: PathLike) -> ModelContent:
    content = read_archive(path, MAX_MODEL_BYTES)
    if not isinstance(content, dict) or content.get("format") != FORMAT_NAME:
        raise ValueError("it is not a model of bob.pad.fvbsif")
    if (version := content.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {version!r}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade bob.pad.fvbsif"
        )
    try:
        for migrate in (_migrate_format_1, _migrate_format_2)[int(content["format_version"]) - 1 :]:
            content = migrate(content)
        method = deserialize_estimator(content["method"])
        _validate_method(method)
        _score_test_pattern(method)
        if (classes := content["classes"]).tolist() not in ([0, 1], [-1, 1]):
            raise ValueError(f"classes must be [0, 1] or [-1, 1], got {classes[:3]}")
        calibration = Calibration(**content["calibration"])
        return ModelContent(method, calibration, dict(content["provenance"]), classes)
    except (LookupError, TypeError, AttributeError, RecursionError, RuntimeError) as error:
        raise ValueError(f"it is corrupt ({error!r})") from error


def _migrate_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1's flat list of steps, in which an encoder follows its extractor."""

    def make_step(class_name: str, **parameters: Any) -> dict[str, Any]:
        return {"class": class_name, "parameters": parameters, "learned": {}}

    method = content["method"]
    cropper, *steps, classifier = method["steps"]
    # `noise` affected training only. Its result is the classifier's veto_.
    for parameters in cropper["parameters"], method["options"]:
        parameters.pop("noise", None)
    if cropper["class"] == "FaceCropper":
        cropper["parameters"]["min_context"] = 2.5
    blocks: list[dict[str, Any]] = []
    for step in steps:
        if step["class"] == "FisherEncoder":
            block = blocks[-1]["parameters"]
            block["transformer"] = [block["transformer"], step]
        else:
            view = step["parameters"]["view"]
            blocks.append(make_step("Block", name=step["name"], transformer=step, view=view))
    method = make_step(
        "Method",
        cropper=cropper,
        blocks=blocks,
        classifier=classifier,
        name=method["name"],
        seed=classifier["parameters"]["seed"],
        options={"items": list(map(list, method["options"].items()))},
    )
    return content | {"method": method}


def _migrate_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """Add the labels, and make the fusion score every face, which changes no face's score."""
    method = content["method"]["parameters"]
    if method["name"] == "fvbsif-fusion":
        method["cropper"]["parameters"]["all_faces"] = True
    return content | {"classes": np.array([False, True])}


def _validate_method(method: Method) -> None:
    fitted_steps = list(iter_estimators(method, fitted=True))
    # A model file must not make the loader open another file, or download anything.
    for step in [*iter_estimators(method), *fitted_steps]:
        if not isinstance(getattr(step, "filters", np.empty(0)), np.ndarray):
            raise ValueError("it refers to a filter file instead of containing the filters")
        face_detector = getattr(step, "face_detector", "cascade")
        network = getattr(step, "network", None if face_detector == "cascade" else face_detector)
        if not isinstance(network, Network | None):
            raise ValueError("it refers to a network instead of containing it")
    method.validate_parameters()
    method.cropper_.load_resources()
    for step in fitted_steps:
        if isinstance(step, Step):
            step.validate_fitted_state()
        elif hasattr(step, "support_vectors_"):
            _validate_svc(step)


def _validate_svc(svc: Any) -> None:
    """Validate the shapes of an SVC's arrays, as libsvm has no bounds checks."""
    vector_count = len(svc.support_)
    expected_shapes = {
        "support_vectors": (vector_count, svc.n_features_in_),
        "dual_coef": (1, vector_count),
        "intercept": (1,),
        "n_support": (2,),
    }
    for name, value in vars(svc).items():
        # An SVC has private copies of its public arrays, with additional underscores.
        if expected_shape := expected_shapes.get(name.strip("_")):
            validate_shapes(svc, **{name: (value, expected_shape)})
    if svc.n_support_.sum() != vector_count or (svc.n_support_ < 0).any():
        raise ValueError(f"SVC.n_support_ must sum to {vector_count}, got {svc.n_support_}")


def _score_test_pattern(method: Method) -> None:
    """Score random pixels, so that inconsistent steps fail on loading and not on first use."""
    size = method.cropper_.size or 132
    pattern = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    views = getattr(method.cropper_, "views", method.cropper_.VIEWS)
    crops = CroppedSample([FaceCrops(None, dict.fromkeys(views, pattern))])
    with limit_library_threads():
        if method.judge_entry(crops).status == "not-finite":
            raise ValueError("its scores are not finite")
