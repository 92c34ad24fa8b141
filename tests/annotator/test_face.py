"""Face detection with the cascade and with YuNet."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data

from bob.pad.fvbsif.annotator import cascade_search
from bob.pad.fvbsif.annotator import yunet as yunet_module
from bob.pad.fvbsif.annotator.face import detect_faces
from bob.pad.fvbsif.annotator.yunet import run_yunet
from bob.pad.fvbsif.database.simulate import make_scene
from bob.pad.fvbsif.io.reader import read_frames

# The box of the face in most files of inputs/hard.
PORTRAIT_BBOX = (148, 62, 108, 108)


@pytest.fixture(scope="module")
def yunet(shared_directory):
    return (shared_directory / "reference/face_detection_yunet_2023mar.onnx").read_bytes()


@pytest.fixture(params=["cascade", "yunet"])
def model(request):
    return request.getfixturevalue("yunet") if request.param == "yunet" else None


@pytest.fixture
def read_hard_input(shared_directory):
    return lambda name: read_frames(shared_directory / "inputs/hard" / name, 1)[0].image


def make_portrait(**options):
    return make_scene(1, np.random.default_rng(0), **options)


def rotate_image(image, degrees):
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height))


@pytest.mark.parametrize(
    ("size", "face_width"), [((640, 480), 50), ((640, 480), 300), ((1080, 1920), 400)]
)
def test_detects_small_and_large_faces(size, face_width, model):
    image, bbox = make_portrait(size=size, face_width=face_width)
    assert_allclose(detect_faces(image, model)[0], bbox, atol=face_width / 6)


@pytest.mark.parametrize(("angle", "divisor"), [(0, 10), (28, 1)])
def test_detects_dark_or_rotated_face(angle, divisor):
    image, bbox = make_portrait()
    assert_allclose(detect_faces(rotate_image(image, angle) // divisor)[0], bbox, atol=20)


def test_larger_false_positive_is_dropped():
    # The model rocket also gets a few votes.
    (face,) = detect_faces(data.astronaut())
    assert_allclose(face, (175, 64, 98, 98), atol=10)


@pytest.mark.parametrize("shape", [(1, 1, 3), (10, 4000, 3), (4000, 33, 3), (480, 640, 3)])
def test_uniform_image_has_no_face(shape, model):
    assert detect_faces(np.full(shape, 90, np.uint8), model) == []


@pytest.mark.parametrize(
    ("angle", "bbox"), [(0, (125, 91, 98, 98)), (28, (126, 94, 96, 96)), (-28, (130, 96, 91, 91))]
)
def test_boxes_match_those_of_stored_models(angle, bbox):
    assert detect_faces(rotate_image(make_portrait()[0], angle)) == [bbox]


@pytest.mark.parametrize(("angle", "divisor"), [(28, 1), (-28, 1), (0, 10)])
def test_rotated_or_dark_face_precedes_smaller_face(angle, divisor):
    image, bbox = make_portrait(size=(400, 300), face_width=110)
    image = rotate_image(image, angle) // divisor
    image[:110, -100:] = make_portrait(size=(100, 110), face_width=62)[0]
    large, small = detect_faces(image)
    assert_allclose(large, bbox, atol=20)
    assert_allclose(small, (319, 24, 62, 62), atol=12)


@pytest.mark.parametrize("angle", [0, 28])
@pytest.mark.parametrize("region", [np.s_[:20, :20], np.s_[:, :100]], ids=["lamp", "window"])
def test_detects_dark_face_beside_bright_region(region, angle):
    image, bbox = make_portrait()
    image = rotate_image(image, angle) // 10
    image[region] = 255
    assert_allclose(detect_faces(image)[0], bbox, atol=20)


@pytest.mark.parametrize("offset", range(8))
def test_weak_detection_fails_verification(offset):
    upside_down = data.astronaut()[: 300 + 20 * offset, 15 * offset :][::-1, ::-1]
    assert detect_faces(np.ascontiguousarray(upside_down)) == []


def test_truncated_face_is_not_replaced_by_background():
    results = [detect_faces(data.astronaut()[:300, left:].copy()) for left in range(180, 204, 4)]
    assert results[0]
    assert all(x + width / 2 < 60 for bboxes in results for x, _, width, _ in bboxes)


def test_drawing_is_filtered_out(model, monkeypatch):
    image = np.full((480, 640, 3), 235, np.uint8)
    cv2.ellipse(image, (320, 240), (95, 125), 0, 0, 360, (220, 175, 145), -1)
    for x in (280, 360):
        cv2.ellipse(image, (x, 212), (20, 10), 0, 0, 360, (30, 30, 30), -1)
        cv2.line(image, (x - 24, 188), (x + 24, 188), (30, 30, 30), 6)
    cv2.ellipse(image, (320, 256), (16, 9), 0, 0, 180, (110, 80, 60), 4)
    cv2.ellipse(image, (320, 296), (36, 11), 0, 0, 360, (140, 50, 50), -1)
    assert detect_faces(image, model) == []
    for module in cascade_search, yunet_module:
        monkeypatch.setattr(module, "is_drawing", lambda *_: False)
    assert detect_faces(image, model)


def test_overexposed_face_is_not_a_drawing():
    image, bbox = make_portrait()
    assert_allclose(detect_faces(cv2.convertScaleAbs(image, alpha=1.8))[0], bbox, atol=20)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two_faces.jpg", [PORTRAIT_BBOX, (308, 40, 65, 65)]),
        ("edge.jpg", [(-5, 68, 95, 95)]),
        ("dim_lamp.jpg", [PORTRAIT_BBOX]),
        ("backlit.jpg", [PORTRAIT_BBOX]),
        ("upside_down.jpg", []),
        ("coins640.png", []),
        ("smiley.png", []),
    ],
)
def test_boxes_of_hard_inputs(read_hard_input, model, name, expected):
    assert_allclose(detect_faces(read_hard_input(name), model), expected, atol=15)


@pytest.mark.parametrize("name", ["glasses_glare.jpg", "mask.jpg", "tilt35.jpg"])
def test_yunet_detects_occluded_and_rotated_faces(read_hard_input, yunet, name):
    assert_allclose(detect_faces(read_hard_input(name), yunet), [PORTRAIT_BBOX], atol=15)


def test_cascade_detects_a_face_under_strong_flicker():
    image, bbox = make_portrait(size=(640, 480), face_width=180)
    gains = 0.6 + 0.4 * np.sin(2 * np.pi * np.arange(480) / 60)
    image = (image * gains[:, None, None]).astype(np.uint8)
    assert not detect_faces(image, quick=True)
    assert_allclose(detect_faces(image), [bbox], atol=30)


@pytest.mark.parametrize("size", [(160, 120), (64, 64), (333, 250)])
def test_yunet_matches_opencv(read_hard_input, yunet, size):
    image = cv2.resize(read_hard_input("two_faces.jpg"), size, interpolation=cv2.INTER_AREA)
    weights, empty_config = np.frombuffer(yunet, np.uint8), np.empty(0, np.uint8)
    reference = cv2.FaceDetectorYN.create("onnx", weights, empty_config, size, 0.1)
    _, expected = reference.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    bboxes, scores = yunet_module._run_network(yunet_module._load_network(yunet), image)
    assert_allclose(bboxes, expected[:, :4], atol=0.01)
    assert_allclose(scores, expected[:, -1], atol=1e-4)


def test_yunet_box_becomes_square(monkeypatch):
    detections = np.array([[60, 37.5, 80, 125]]), np.array([0.75])
    monkeypatch.setattr(yunet_module, "_load_network", lambda _: None)
    monkeypatch.setattr(yunet_module, "_run_network", lambda *_: detections)
    assert run_yunet(b"", np.zeros((200, 200, 3), np.uint8), 0.5) == [((90, 84, 220, 220), 0.75)]


@pytest.mark.parametrize(("width", "expected_count"), [(36, 1), (60, 2), (90, 2)])
def test_small_face_beside_a_large_one_counts_from_56_px(model, width, expected_count):
    image, _ = make_portrait(size=(640, 480), face_width=200)
    portrait, _ = make_portrait(size=(340, 340), face_width=200)
    portrait = cv2.resize(
        portrait, None, fx=width / 200, fy=width / 200, interpolation=cv2.INTER_AREA
    )
    image[: len(portrait), : len(portrait)] = portrait
    assert len(detect_faces(image, model, all_faces=True)) == expected_count


@pytest.fixture
def list_yunet_input_shapes(yunet):
    def list_shapes(image):
        run_yunet(yunet, np.zeros((1, 1, 3), np.uint8), 1)  # Loading also runs the network.
        with mock.patch.object(
            yunet_module, "_run_network", wraps=yunet_module._run_network
        ) as spy:
            detect_faces(image, yunet)
        return [call.args[1].shape[:2] for call in spy.call_args_list]

    return list_shapes


def test_yunet_stops_at_first_scale_with_a_face(list_yunet_input_shapes):
    image, _ = make_portrait(size=(640, 480), face_width=200)
    assert list_yunet_input_shapes(image) == [(120, 160)]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((3000, 4000, 3), [(120, 160), (240, 320), (480, 640)]), ((200, 30000, 3), [(26, 3840)])],
)
def test_yunet_input_size_is_bounded(list_yunet_input_shapes, shape, expected):
    assert list_yunet_input_shapes(np.zeros(shape, np.uint8)) == expected


def test_detection_is_thread_safe(model):
    images = [make_portrait(size=(300 + 40 * index, 288))[0] for index in range(6)] * 4
    expected = [detect_faces(image, model) for image in images]
    assert all(expected)
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(partial(detect_faces, yunet=model), images)) == expected


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_invalid_onnx_raises_one_line_error(content):
    with pytest.raises(ValueError, match=r"\Aface_detector.*YuNet.*\Z"):
        detect_faces(np.zeros((32, 32, 3), np.uint8), content)


def test_truncated_or_different_network_raises(yunet):
    for content in yunet[:5000], yunet.replace(b"cls_8", b"xyz_8"):
        with pytest.raises(ValueError, match="YuNet"):
            detect_faces(make_portrait()[0], content)
