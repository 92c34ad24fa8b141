import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bob.pad.fvbsif import Backbone, Detector, FaceCropper
from bob.pad.fvbsif.algorithm.scaling import FACE_PART_NAME
from bob.pad.fvbsif.networks.weights import load_backbone
from helpers.onnx_files import FEATURE_COUNT, write_convolution
from helpers.simulated import QUICK_OPTIONS, make_face_sample, make_fit_arguments, make_samples
from helpers.tiny_network import DIRECTORY, WIDTH, write_network

IMAGES = [make_face_sample(0).image, make_face_sample(1, 0, "print").image]


def test_quantized_features_approximate_float_features():
    exact, quantized = (Backbone(DIRECTORY, quantise=q).transform(IMAGES) for q in (False, True))
    assert exact.shape == (2, 11 * WIDTH)
    assert 0 < abs(exact - quantized).max() < 0.1


def test_features_are_independent_of_batch():
    backbone = Backbone(DIRECTORY)
    assert_array_equal(backbone.transform(IMAGES[1:]), backbone.transform(IMAGES)[1:])


def test_last_part_is_mean_token_inside_bbox():
    image = np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype=np.uint8)
    crops = FaceCropper(views=("wide",)).transform([image], [(14, 56, 42, 42)])
    (features,) = Backbone(DIRECTORY).transform(crops)
    tokens = load_backbone(DIRECTORY, 112, True).run(image)[-2][1:].reshape(8, 8, -1)
    assert_allclose(features.rows[0, -WIDTH:], tokens[4:7, 1:4].mean(axis=(0, 1)), atol=1e-5)


def test_vector_parts_exclude_face_from_classifier():
    parts = [(part.size, part.weight, part.name) for part in Backbone(DIRECTORY).vector_parts()]
    assert parts == [(WIDTH, 0.2, ""), (WIDTH, 1, "")] * 5 + [(WIDTH, 0, FACE_PART_NAME)]


def test_trace_peaks_at_modified_patch():
    backbone, image = Backbone(DIRECTORY, quantise=False), np.full((112, 112, 3), 90, np.uint8)
    modified = image.copy()
    modified[14:28, 70:84] = 250
    heatmap = backbone.trace(modified, np.subtract(*backbone.transform([modified, image])))
    assert np.unravel_index(heatmap.argmax(), heatmap.shape) == (14, 70)


def test_deviations_follow_each_mean_token():
    image = np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype=np.uint8)
    backbone = Backbone(DIRECTORY, deviations=True)
    (features,), outputs = (
        backbone.transform([image]),
        load_backbone(DIRECTORY, 112, True).run(image),
    )
    expected = [(tokens[0], tokens[1:].mean(axis=0), tokens[1:].std(axis=0)) for tokens in outputs]
    assert_allclose(features[:-WIDTH], np.ravel(expected), atol=1e-5)
    assert [part.size for part in backbone.vector_parts()] == [WIDTH, 2 * WIDTH] * 5 + [WIDTH]


def test_trace_of_the_means_does_not_depend_on_deviations():
    coef = np.random.default_rng(0).normal(size=(16, WIDTH))
    coef[2::3] = 0
    mean_coef = np.delete(coef, np.s_[2::3], axis=0)
    heatmap = Backbone(DIRECTORY, deviations=True).trace(IMAGES[0], coef.ravel())
    assert heatmap.any()
    assert_allclose(heatmap, Backbone(DIRECTORY).trace(IMAGES[0], mean_coef.ravel()), atol=1e-12)


def test_trace_of_the_deviations_peaks_at_an_outlying_patch():
    image, coef = np.full((112, 112, 3), 90, np.uint8), np.zeros((16, WIDTH))
    image[14:28, 70:84], coef[2::3] = 250, 1
    heatmap = Backbone(DIRECTORY, quantise=False, deviations=True).trace(image, coef.ravel())
    assert np.unravel_index(heatmap.argmax(), heatmap.shape) == (14, 70)


def test_transform_leaves_parameters_unchanged(tmp_path):
    path = write_convolution(tmp_path / "fixed.onnx", 64)
    backbone = Backbone(path)
    backbone.transform(IMAGES)
    assert (backbone.network, backbone.size) == (path, 112)


def test_subclass_transform_is_applied_once():
    class DoubledBackbone(Backbone):
        def transform(self, X):
            return 2 * super().transform(X)

    expected = 2 * Backbone(DIRECTORY).transform(IMAGES)
    assert_array_equal(DoubledBackbone(DIRECTORY).transform(IMAGES), expected)


def test_changed_weights_are_reloaded(tmp_path):
    first, second = (Backbone(write_network(tmp_path, seed)).transform(IMAGES) for seed in (0, 1))
    assert abs(first - second).max() > 0.5


@pytest.fixture(scope="module", params=["dynamic", 64])
def onnx_model(request, tmp_path_factory):
    """A detector on a user's ONNX file, its model file and its data. The ONNX file is deleted."""
    directory = tmp_path_factory.mktemp("onnx")
    path = write_convolution(
        directory / "private.onnx",
        request.param,
        save_as_external_data=True,
        location="private.bin",
    )
    fit_arguments = make_fit_arguments(make_samples(range(2)))
    detector = Detector(**QUICK_OPTIONS["fvbsif-fusion"] | {"network": str(path)})
    detector.fit(*fit_arguments).save(directory / "model")
    for file in path, directory / "private.bin":
        file.unlink()
    return detector, directory / "model", fit_arguments


def test_model_file_embeds_onnx_network(onnx_model):
    detector, model_path, (images, *_) = onnx_model
    loaded = Detector.load(model_path)
    assert_array_equal(loaded.decision_function(images), detector.decision_function(images))
    assert loaded.method_.classifier_.block_sizes_[-1] == 4 * FEATURE_COUNT


def test_model_file_omits_onnx_path(onnx_model):
    assert b"private" not in onnx_model[1].read_bytes()


def test_loaded_model_refits_without_onnx_file(onnx_model):
    detector, model_path, fit_arguments = onnx_model
    image = fit_arguments[0][0]
    explanation = Detector.load(model_path).fit(*fit_arguments).explain(image)
    assert explanation.judged.score == detector.decision_function([image])[0]
