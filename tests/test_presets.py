"""The named methods and their options."""

import pytest

from bob.pad.fvbsif._utils.estimator import iter_estimators
from bob.pad.fvbsif.presets import METHODS, OPTIONS, make_method


def collect_values(method, name):
    """Return the values of a parameter in all steps that have it."""
    parameters = (step.get_params(deep=False) for step in iter_estimators(method))
    return {values[name] for values in parameters if name in values}


def test_fvbsif_has_the_papers_parameters():
    expected = {
        "filter_size": 9,
        "n_bits": 10,
        "stride": 3,
        "radii": (4, 6, 8, 10),
        "color_space": "rgb",
        "pca_size": 64,
        "n_components": 1024,
        "C": 10,
        "block_weights": None,
    }
    method = make_method("fvbsif")
    for name, value in expected.items():
        assert collect_values(method, name) == {value}, name


def test_option_is_set_on_every_step_that_has_it():
    options = {
        "n_frames": 2,
        "frames_per_second": 1,
        "all_faces": False,
        "require_attacks": False,
        "size": 80,
        "filter_size": 7,
        "n_bits": 6,
        "stride": 5,
        "radii": (3,),
        "color_space": "hsv",
        "pca_size": 9,
        "n_components": 11,
        "max_descriptors": 999,
        "prune": False,
        "altered": False,
        "simulated": False,
        "max_copies": 77,
        "pooling": "mean",
        "network": "mine.onnx",
        "quantise": False,
        "face_detector": "yunet.onnx",
        "n_bands": 5,
        "taper": False,
        "block_weights": (4, 3, 2, 1),
        "C": 0.3,
        "seed": 7,
    }
    assert set(OPTIONS) - options.keys() == {"views", "blocks", "filters", "require_iris"}
    method = make_method("fvbsif-fusion", **options)
    assert tuple(block.weight for block in method.blocks) == options.pop("block_weights")
    assert collect_values(method, "size") == {options.pop("size"), 112}  # 112 is the backbone's.
    for name, value in options.items():
        assert collect_values(method, name) == {value}, name


@pytest.mark.parametrize("name", [name for name in METHODS if "lbp" not in name])
def test_option_does_not_change_the_default(name):
    default = collect_values(make_method(name), "n_bits")
    assert collect_values(make_method(name, n_bits=5), "n_bits") == {5}
    assert collect_values(make_method(name, n_bits=None), "n_bits") == default


def test_views_option_keeps_the_out_of_distribution_check():
    method = make_method("fvbsif-fusion", views=("face",))
    names = [block.name for block in method.blocks]
    assert names == ["face_fisher", "face_tapered", "patch_tapered", "backbone"]
    assert (set(method.cropper.views), method.familiarity.block) == ({"face", "patch"}, "backbone")


def test_blocks_option_drops_unused_views():
    method = make_method("fvbsif-fusion", blocks=("face_fisher",))
    assert [block.name for block in method.blocks] == ["face_fisher"]
    assert (method.cropper.views, method.familiarity) == (("patch",), None)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("hog", {}, "'hog'.*fvbsif-fusion"),
        ("fvbsif", {"K": 64}, "'K'.*n_components"),
        ("bsif-cepstrum", {"n_components": 64}, "'n_components'"),
        ("bsif-cepstrum", {"blocks": ("cepstrum",), "n_bits": 9}, "'n_bits'"),
        ("bsif-cepstrum", {"blocks": ("bsif",), "taper": True}, "'taper'"),
        ("fvbsif", {"views": ("wide",)}, "views"),
        ("fvbsif-fusion", {"blocks": ("lbp",)}, "blocks"),
        ("fvbsif", {"stride": 0}, "stride"),
    ],
)
def test_invalid_method_or_option_is_refused(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        make_method(name, **options)


@pytest.mark.parametrize(("blocks", "warning_count"), [(("face_fisher",), 1), (("backbone",), 0)])
def test_dropping_the_out_of_distribution_check_is_a_warning(blocks, warning_count, caplog):
    make_method("fvbsif-fusion", blocks=blocks)
    assert [record.levelname for record in caplog.records] == ["WARNING"] * warning_count
