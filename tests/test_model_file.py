"""The model file: released formats, round trips, and refusal of invalid files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bob.pad.fvbsif import Detector, load_filters
from bob.pad.fvbsif._utils.archive import read_archive, write_archive
from bob.pad.fvbsif.model_file import FORMAT_VERSION, MAX_MODEL_BYTES
from bob.pad.fvbsif.presets import METHODS
from helpers.simulated import make_face_sample, make_fit_arguments, make_samples

#: Files that released code wrote from simulated data. Never regenerate them.
DATA_DIRECTORY = Path(__file__).with_name("data")
FORMAT_1_FILE = DATA_DIRECTORY / "format-1.fvbsif"
FORMAT_2_EXPECTED = json.loads((DATA_DIRECTORY / "format-2" / "expected.json").read_text())


def make_pattern(seed):
    """Return a texture from integer arithmetic, which is identical on every machine."""
    y, x, channel = np.indices((200, 220, 3))
    if not seed:
        return (abs(x % 60 - 30) * 3 + abs(y % 44 - 22) * 4 + 9 * channel).astype("B")
    ripples = (x * x + seed * y * y + x * y) // 37 % 151
    return (ripples + x * y * seed % 23 + 9 * channel).astype("B")


def test_format_1_model_keeps_its_scores():
    expected = json.loads(FORMAT_1_FILE.with_suffix(".json").read_text())
    detector, images = Detector.load(FORMAT_1_FILE), list(map(make_pattern, expected["seeds"]))
    scores = detector.decision_function(images, expected["boxes"])
    assert_allclose(scores, expected["scores"], atol=2e-3)
    assert detector.threshold_ == expected["threshold"]
    detector.method_.classifier_.veto_ = None
    scores = detector.decision_function(images, expected["boxes"])
    assert_allclose(scores, expected["scores_without_veto"], atol=2e-3)


def test_format_1_model_keeps_its_pooling_and_context_limit():
    detector, video = Detector.load(FORMAT_1_FILE), np.array(list(map(make_pattern, range(3))))
    video_score, *frame_scores = detector.decision_function([video, *video], [(70, 60, 80, 80)] * 4)
    assert video_score == pytest.approx(np.mean(frame_scores))
    assert detector.judge([make_pattern(0)], [(30, 30, 140, 140)])[0].status == "tight-crop"


@pytest.mark.parametrize("name", FORMAT_2_EXPECTED["models"])
def test_format_2_model_keeps_its_scores(name):
    images, boxes = list(map(make_pattern, FORMAT_2_EXPECTED["seeds"])), FORMAT_2_EXPECTED["boxes"]
    detector = Detector.load(DATA_DIRECTORY / "format-2" / name)
    scores = detector.decision_function([*images, np.array(images)], [*boxes, boxes[0]])
    assert_allclose(scores, FORMAT_2_EXPECTED["models"][name]["scores"], atol=2e-3)
    assert detector.threshold_ == FORMAT_2_EXPECTED["models"][name]["threshold"]


@pytest.mark.parametrize("path", sorted(DATA_DIRECTORY.rglob("*.fvbsif")), ids=lambda p: p.stem)
def test_released_model_survives_saving_again(path, tmp_path):
    original = Detector.load(path)
    original.save(tmp_path / "model")
    restored = Detector.load(tmp_path / "model")
    inputs = [make_pattern(0), make_pattern(1)], [(70, 60, 80, 80)] * 2
    assert_array_equal(restored.decision_function(*inputs), original.decision_function(*inputs))
    assert restored.calibration_ == original.calibration_
    assert restored.provenance_ == original.provenance_


@pytest.mark.parametrize("method", [name for name in METHODS if name != "fvbsif-mobile"])
def test_named_method_is_loaded_by_name(method):
    assert Detector.load(DATA_DIRECTORY / "format-2" / f"{method}.fvbsif").method == method


def test_file_contains_only_json_and_numeric_arrays(model_file):
    with zipfile.ZipFile(model_file) as archive:
        header = json.loads(archive.read("header.json"))
        for name in set(archive.namelist()) - {"header.json"}:
            assert np.load(archive.open(name), allow_pickle=False).dtype.kind in "fiub"
    assert header["format_version"] == FORMAT_VERSION
    assert header["provenance"]["samples"] == {"bona fide": 8, "attack": 8}
    assert "bob.pad.fvbsif" in header["provenance"]["versions"]


def test_round_trip_is_byte_identical(model_file, tmp_path):
    Detector.load(model_file).save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == model_file.read_bytes()


def test_assigned_threshold_is_saved(model_file, tmp_path):
    detector = Detector.load(model_file)
    detector.threshold_ = 50
    detector.save(tmp_path / "model")
    assert not Detector.load(tmp_path / "model").predict([make_face_sample(10).image])[0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_threshold_is_refused(value, model_file):
    with pytest.raises(ValueError, match="threshold"):
        Detector.load(model_file).threshold_ = value


def test_invalid_model_does_not_replace_a_file(model_file, tmp_path):
    detector = Detector.load(model_file)
    detector.save(tmp_path / "model")
    detector.method_.classifier_.intercept_ = np.nan
    with pytest.raises(ValueError, match="intercept_"):
        detector.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [model_file.read_bytes()]


def test_model_contains_its_filters_and_not_their_path(tmp_path):
    arguments, path = make_fit_arguments(make_samples(range(2))), tmp_path / "private.npy"
    np.save(path, load_filters(7, 6))
    Detector("bsif-cepstrum", filters=path).fit(*arguments).save(tmp_path / "model")
    path.unlink()
    assert b"private" not in (tmp_path / "model").read_bytes()
    detector, (images, _, _, boxes) = Detector.load(tmp_path / "model"), arguments
    expected_scores = detector.decision_function(images, boxes)
    assert_array_equal(detector.fit(*arguments).decision_function(images, boxes), expected_scores)


def patch_content(patch):
    def write_file(source, path):
        content = read_archive(source)
        patch(content)
        write_archive(path, content)

    return write_file


def iter_dicts(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from iter_dicts(child)


def patch_step(class_name, section, **changes):
    """Change values of the first step of a class. A function is applied to the old value."""

    def patch(content):
        values = next(n for n in iter_dicts(content) if n.get("class") == class_name)[section]
        values.update({k: v(values[k]) if callable(v) else v for k, v in changes.items()})

    return patch_content(patch)


def insert_nan(values):
    values.flat[-1] = np.nan
    return values


def write_flipped_bit(source, path):
    data = bytearray(source.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def write_foreign_npz(source, path):
    with path.open("wb") as file:
        np.savez(file, weights=np.ones(3))


def write_oversized(source, path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("0.npy", "w") as member,
    ):
        for _ in range((MAX_MODEL_BYTES >> 20) + 1):
            member.write(bytes(1 << 20))


def patch_classifier(**changes):
    return patch_step("LinearClassifier", "learned", **changes)


def patch_encoder(**changes):
    return patch_step("FisherEncoder", "learned", **changes)


#: A function that writes an invalid file, and what the error must name.
INVALID_FILES = {
    "missing": (lambda source, path: None, "No such file"),
    "empty": (lambda source, path: path.touch(), "truncated"),
    "truncated": (lambda source, path: path.write_bytes(source.read_bytes()[:-99]), "truncated"),
    "flipped bit": (write_flipped_bit, "corrupt"),
    "foreign npz": (write_foreign_npz, "format"),
    "checkpoint": (lambda source, path: write_archive(path, {"frames": []}), "not a model"),
    "oversized": (write_oversized, "1024 MiB"),
    "newer": (patch_content(lambda c: c.update(format_version=FORMAT_VERSION + 1)), "Upgrade"),
    "no method": (patch_content(lambda c: c.pop("method")), "'method'"),
    "unknown class": (patch_content(lambda c: c["method"].update({"class": "X"})), "'X'"),
    "nan threshold": (patch_content(lambda c: c["calibration"].update(threshold=np.nan)), "nan"),
    "text threshold": (patch_content(lambda c: c["calibration"].update(threshold="0")), "'0'"),
    "filter path": (patch_step("DenseBSIF", "parameters", filters="mine.npy"), "filter file"),
    "network name": (patch_step("Backbone", "parameters", network="a/b"), "network"),
    "detector name": (patch_step("FaceCropper", "parameters", face_detector="a/b"), "network"),
    "truncated network": (
        patch_step("Backbone", "parameters", network=lambda old: {"onnx": old["onnx"][:999]}),
        "ONNX",
    ),
    "infinite limit": (patch_step("Familiarity", "learned", limit_=np.inf), "limit_"),
    "scalar mean": (patch_step("Familiarity", "learned", mean_=lambda a: a[:1]), "mean_"),
    "huge crop": (patch_step("FaceCropper", "parameters", size=10**6), "size"),
    "short coef": (patch_classifier(coef_=np.ones(3, "f")), "coef_"),
    "one offset": (patch_classifier(offsets_=lambda a: a[:1]), "offsets_"),
    "one block": (patch_classifier(block_sizes_=lambda a: a.sum(keepdims=True)), "offsets_"),
    "reordered blocks": (patch_classifier(block_sizes_=lambda a: np.roll(a, -1)), "face_fisher"),
    "two intercepts": (patch_classifier(intercept_=np.ones(2)), "intercept_"),
    "nan in the PCA axes": (patch_encoder(pca_axes_=insert_nan), "pca_axes_"),
    "nan in the PCA mean": (patch_encoder(pca_mean_=insert_nan), "pca_mean_"),
    "short codebook": (patch_encoder(means_=np.ones((2, 2))), "means_"),
    "unnormalised mixture": (patch_encoder(weights_=lambda a: 2 * a), "weights_"),
    "overridden method": (patch_encoder(transform=1), "'transform'"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_model_is_one_error_line(case, model_file, get_error_line, photos, tmp_path):
    write_file, cause = INVALID_FILES[case]
    write_file(model_file, path := tmp_path / "invalid.fvbsif")
    line = get_error_line("score", path, photos[0])
    assert str(path) in line
    assert cause in line.replace(str(path), "")


class FileCreator:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_array_is_not_unpickled(model_file, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(model_file.read_bytes())
    with zipfile.ZipFile(path, "a") as archive, archive.open("extra.npy", "w") as member:
        np.save(member, np.array([FileCreator(tmp_path / "marker")]), allow_pickle=True)
    with pytest.raises(ValueError, match="Cannot load"):
        Detector.load(path)
    assert not (tmp_path / "marker").exists()


def test_format_2_fusion_scores_every_face_and_keeps_its_frames():
    cropper = Detector.load(DATA_DIRECTORY / "format-2" / "fvbsif-fusion.fvbsif").method_.cropper_
    assert (cropper.all_faces, cropper.frames_per_second) == (True, 0)


def test_format_1_fusion_scores_every_face():
    assert Detector.load(DATA_DIRECTORY / "format-1.fvbsif").method_.cropper_.all_faces
