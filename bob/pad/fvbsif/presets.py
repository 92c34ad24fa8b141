"""The named methods and their options, shared by Bob's runner, Detector and the commands."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from ._utils.estimator import RESOURCE_PARAMETERS, iter_estimators
from ._utils.validation import validate_subset, validate_type
from .algorithm.linear import LinearClassifier
from .algorithm.out_of_distribution import Familiarity
from .algorithm.tuned_svm import TunedSVM
from .block import Block
from .encoding.encoder import FisherEncoder
from .extractor.backbone import Backbone
from .extractor.bsif import BSIFHistogram
from .extractor.cepstrum import Cepstrum
from .extractor.dense import DenseBSIF
from .extractor.lbp import ColourLBP, GridLBP
from .method import Method
from .networks.weights import MOBILENET
from .preprocessor.cropper import Cropper
from .preprocessor.face import FaceCropper
from .preprocessor.iris import IrisCropper
from .types import PathLike

logger = logging.getLogger(__name__)


@dataclass(eq=False, repr=False, kw_only=True)
class Options:
    """Overrides of a method's parameters. Each is set on every step that has such a parameter.

    None keeps the method's value. An option that no step has is an error.
    """

    #: Keep only the blocks of these views: ``"face"``, which includes its patch, and ``"wide"``.
    #: If the view of the fusion's backbone is excluded, the backbone moves to the first one.
    views: Sequence[str] | None = None
    #: Keep only these blocks, by name.
    blocks: Sequence[str] | None = None
    #: The number of frames to sample from a video; with ``frames_per_second``, the minimum.
    n_frames: int | None = None
    #: The rate at which to sample a video at random positions. 0 samples ``n_frames`` uniformly.
    frames_per_second: float | None = None
    #: True scores every face in a frame, and the lowest decides. False scores the largest.
    all_faces: bool | None = None
    #: ``"cascade"``; or YuNet, as ``"opencv/face_detection_yunet"`` or an ONNX file.
    face_detector: PathLike | None = None
    #: False makes the iris method score an image in which no iris is detected.
    require_iris: bool | None = None
    #: The side of the crops in pixels. The cropper then resizes them, before any block does.
    size: int | None = None
    #: True trains also on augmented samples.
    altered: bool | None = None
    #: True trains also on synthetic attacks.
    simulated: bool | None = None
    #: The maximum number of augmented samples and synthetic attacks. It enables neither.
    max_copies: int | None = None
    #: False allows training without real attacks, for research. It needs ``simulated``.
    require_attacks: bool | None = None
    #: How frame scores become a video's score: ``"mean"``, ``"low"`` or ``"sustained"``.
    pooling: str | None = None
    #: The backbone: a name on the hub, a directory with its files, or an ONNX file.
    network: PathLike | None = None
    #: False runs the backbone in float32. It applies to DINOv2 only.
    quantise: bool | None = None
    #: The side of the filters in pixels: odd, from 3 to 17.
    filter_size: int | None = None
    #: The number of filters: 5 to 12.
    n_bits: int | None = None
    #: A directory with the original ``.mat`` files, or one filter set as a file or an array.
    filters: PathLike | np.ndarray | None = None
    #: The spacing of the descriptor grid in pixels.
    stride: int | None = None
    #: The radii of the descriptors' discs in pixels.
    radii: Sequence[int] | None = None
    #: ``"rgb"``, ``"hsv"``, ``"ycbcr"`` or ``"grey"``.
    color_space: str | None = None
    #: The output dimension of PCA.
    pca_size: int | None = None
    #: The number of Gaussian components, the paper's K.
    n_components: int | None = None
    #: The maximum number of descriptors that a codebook is trained on.
    max_descriptors: int | None = None
    #: False evaluates every component for every descriptor. A mixture of under 256 components,
    #: such as the fusion's, always does.
    prune: bool | None = None
    #: The number of frequency bands of the cepstrum.
    n_bands: int | None = None
    #: True computes the cepstrum of the log intensity under a Hann window.
    taper: bool | None = None
    #: Each block's relative fraction of the variance. Setting it standardises even a single block.
    block_weights: Sequence[float] | None = None
    #: The SVM's regularisation parameter.
    C: float | None = None
    #: Seeds all randomness in training.
    seed: int | None = None


OPTIONS = tuple(field.name for field in fields(Options))
# These select and weight blocks, so they apply to every method.
_BLOCK_OPTIONS = {"views", "blocks", "block_weights"}


def _make_fvbsif() -> Method:
    return Method(FaceCropper(), [Block("fisher", (DenseBSIF(), FisherEncoder()))])


def _make_bsif_cepstrum(cropper_class: type[Cropper]) -> Method:
    blocks = [Block("bsif", BSIFHistogram(), weight=0.25), Block("cepstrum", Cepstrum(), weight=1)]
    return Method(cropper_class(size=128), blocks)


def _make_fusion(
    backbone_blocks: list[Block], familiarity: Familiarity, C: float, min_threshold: float
) -> Method:
    descriptors = DenseBSIF(filter_size=5, n_bits=8, stride=10, color_space="ycbcr")
    fisher = descriptors, FisherEncoder(128, max_descriptors=128_000)
    blocks = [
        Block("face_fisher", fisher, "patch", 1),
        Block("face_tapered", Cepstrum(n_bands=32, taper=True), "face", 3),
        Block("patch_tapered", Cepstrum(n_bands=32, taper=True), "patch", 2),
        *backbone_blocks,
    ]
    return Method(
        FaceCropper(
            size=128, trust_boxes=False, all_faces=True, allow_close_ups=True, frames_per_second=3
        ),
        blocks,
        LinearClassifier(C=C),
        altered=True,
        simulated=True,
        familiarity=familiarity,
        pooling="sustained",
        min_threshold=min_threshold,
        # Unseen attack species score higher than those in training.
        threshold_margin=0.15,
    )


def _make_dinov2_fusion() -> Method:
    blocks = [Block("backbone", Backbone(deviations=True), "wide", 5)]
    return _make_fusion(blocks, Familiarity("backbone"), C=0.25, min_threshold=0.1)


def _make_mobile_fusion() -> Method:
    blocks = [
        Block(name, Backbone(MOBILENET, size=128, deviations=True), view, weight)
        for name, view, weight in (("backbone", "wide", 2), ("face_backbone", "face", 1))
    ]
    return _make_fusion(blocks, Familiarity("face_backbone", 0.11), C=0.1, min_threshold=0.0)


METHODS: dict[str, Callable[[], Method]] = {
    "fvbsif-fusion": _make_dinov2_fusion,
    "fvbsif-mobile": _make_mobile_fusion,
    "fvbsif": _make_fvbsif,
    "bsif-cepstrum": partial(_make_bsif_cepstrum, FaceCropper),
    "bsif-cepstrum-iris": partial(_make_bsif_cepstrum, IrisCropper),
    "lbp": lambda: Method(FaceCropper(), [Block("lbp", GridLBP(), "inner")], TunedSVM("rbf")),
    "colour-lbp": lambda: Method(FaceCropper(), [Block("lbp", ColourLBP())], TunedSVM("linear")),
}


def make_method(base: str | Method, /, **options: Any) -> Method:
    """Return an unfitted copy of a method or a named method, with :class:`Options` applied."""
    if unknown_names := sorted(options.keys() - OPTIONS):
        raise ValueError(f"Unknown option {unknown_names[0]!r}. Choose from: {', '.join(OPTIONS)}.")
    options = {name: value for name, value in options.items() if value is not None}
    _validate_options(options)
    if isinstance(base, Method):
        method = base.resolve_defaults().set_params(options=None)
    elif isinstance(base, str) and base in METHODS:
        method = METHODS[base]().resolve_defaults().set_params(name=base, options=options)
    else:
        raise ValueError(
            f"Unknown method {base!r}. Choose from: {', '.join(METHODS)}; or pass a Method."
        )
    _apply_block_options(method, options)
    for name in options.keys() - _BLOCK_OPTIONS:
        if not (targets := _find_option_targets(method, name)):
            raise ValueError(f"The option {name!r} does not apply to any step of {method.name}.")
        for step, parameter in targets:
            step.set_params(**{parameter: options[name]})
    return method.resolve_defaults()


def select_applicable_options(method: Method, options: dict[str, Any]) -> dict[str, Any]:
    """Return the items of ``options`` that apply to ``method``."""
    return {
        name: value
        for name, value in options.items()
        if name in _BLOCK_OPTIONS or _find_option_targets(method, name)
    }


def _find_option_targets(method: Method, option: str) -> list[tuple[Any, str]]:
    """Return each step that ``option`` applies to, with the name of its parameter."""
    return [
        (step, parameter)
        for step in iter_estimators(method)
        for parameter in step.get_params(deep=False)
        if parameter == option or (option, parameter) == ("seed", "random_state")
        # A backbone's input size determines its cost, and must be a multiple of its patch size.
        if not (option == "size" and isinstance(step, Backbone))
    ]


def _validate_options(options: dict[str, Any]) -> None:
    """Validate the type of each value. The steps validate the ranges."""
    type_hints = get_type_hints(Options)
    for name, value in options.items():
        if name not in RESOURCE_PARAMETERS:
            validate_type(name, value, get_args(type_hints[name])[0])
    if (filters := options.get("filters")) is None:
        return
    if not isinstance(filters, str | os.PathLike | np.ndarray):
        raise ValueError(f"filters must be a path or an array, got {filters!r}.")
    is_single_set = isinstance(filters, np.ndarray) or Path(filters).expanduser().is_file()
    if is_single_set and {"filter_size", "n_bits"} & options.keys():
        raise ValueError("filters is a single set, so filter_size and n_bits must not be set.")


def _apply_block_options(method: Method, options: dict[str, Any]) -> None:
    checked_name = method.familiarity and method.familiarity.block
    if (views := options.get("views")) is not None:
        validate_subset("views", views, dict.fromkeys(str(block.view) for block in method.blocks))
        views = (*views, "patch") if "face" in views else views  # The patch is part of the face.
        for block in method.blocks:
            if block.name == checked_name and block.view not in views:
                block.view = views[0]  # Keep the out-of-distribution check.
        method.blocks = [block for block in method.blocks if block.view in views]
    if (names := options.get("blocks")) is not None:
        validate_subset("blocks", names, [block.name for block in method.blocks])
        method.blocks = [block for block in method.blocks if block.name in names]
        if checked_name and checked_name not in names:
            logger.warning(
                "blocks excludes %r, and with it the out-of-distribution check: a drawing or an "
                "object may be accepted.",
                checked_name,
            )
            method.familiarity = None
    if (weights := options.get("block_weights")) is not None:
        method.validate_block_weights(weights)
        for block, weight in zip(method.blocks, weights, strict=True):
            block.weight = weight
