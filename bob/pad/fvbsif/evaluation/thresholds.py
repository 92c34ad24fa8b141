"""The one rule for the threshold of a run, shared by reports, comparisons and studies."""

import logging
import math
from pathlib import Path

from ..types import GROUPS
from .manifest import MODEL_NAME, get_score_path, read_run_manifest
from .metrics import APCER_BY_CRITERION, can_select_threshold, select_threshold
from .score_files import ScoreFile, read_score_file

logger = logging.getLogger(__name__)

#: Accompanies the source ``itself``.
TEST_THRESHOLD_WARNING = (
    "There is neither a dev file with both classes nor a model, so the threshold was selected on "
    "these same scores and the rates at it are optimistic."
)


def resolve_threshold(
    file: ScoreFile,
    dev_file: ScoreFile | None = None,
    criterion: str = "eer",
    model_threshold: float | None = None,
) -> tuple[float, str]:
    """Return the threshold for ``file``, and its source.

    The source is the first that is available of ``dev``, ``model``, ``itself`` and ``none``, whose
    threshold is NaN. ``criterion`` applies to ``dev`` and ``itself``. For a ``scores-GROUP.csv``,
    the defaults of ``dev_file`` and ``model_threshold`` are read from its directory.
    """
    apcer, directory = APCER_BY_CRITERION[criterion], file.path.parent
    is_run_output = file.path in (get_score_path(directory, group) for group in GROUPS)
    if (
        is_run_output
        and dev_file is None
        and (dev_path := get_score_path(directory, "dev")).is_file()
    ):
        dev_file = read_score_file(dev_path)
    if dev_file and can_select_threshold(*dev_file.class_scores):
        return select_threshold(*dev_file.class_scores, apcer), "dev"
    if is_run_output and model_threshold is None:
        model_threshold = _read_model_threshold(directory)
    if model_threshold is not None:
        return model_threshold, "model"
    if can_select_threshold(*file.class_scores):
        return select_threshold(*file.class_scores, apcer), "itself"
    return math.nan, "none"


def _read_model_threshold(directory: Path) -> float | None:
    """Prefer the manifest, as a method with a user's own step has no model file."""
    manifest = read_run_manifest(directory)
    # In format 2, `threshold` is the model's.
    if isinstance(value := manifest.get("model_threshold", manifest.get("threshold")), float | int):
        return value
    if not (path := directory / MODEL_NAME).is_file():
        return None
    from ..model_file import read_model  # It imports every estimator.

    try:
        return read_model(path).calibration.threshold
    except ValueError as error:
        logger.warning("%s", error)
        return None
