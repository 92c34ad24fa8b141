"""Situations in which the fusion's rules must not accept an attack, or reject a live face.

The scores come from a quick method on simulated data, so these tests show no accuracy.
"""

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from bob.pad.fvbsif import Detector, FaceCropper
from bob.pad.fvbsif._utils.parallel import ParallelExecutor
from bob.pad.fvbsif.database.simulate import simulate_frames, simulate_print
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training.trainer import Trainer
from bob.pad.fvbsif.types import Entry
from helpers.simulated import make_entries, make_face_sample, make_samples

BONAFIDE, BBOX, *_ = make_face_sample(10)
PRINT = simulate_print(BONAFIDE, np.random.default_rng(0))
EMPTY = np.full_like(BONAFIDE, 90)


@pytest.fixture(scope="module")
def detector(train_detector):
    fusion = make_method("fvbsif-fusion")
    return train_detector(
        "bsif-cepstrum",
        all_faces=fusion.cropper.all_faces,
        frames_per_second=fusion.cropper.frames_per_second,
        pooling=fusion.pooling,
    )


def make_video(*segments, seed=0):
    """Return the frames of ``(image, frame_count)`` segments."""
    rng = np.random.default_rng(seed)
    return np.array([f for image, count in segments for f in simulate_frames(image, rng, count)])


def write_timed_video(path, frames, milliseconds):
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", 1000, width=260, height=240, pix_fmt="yuvj444p")
        stream.codec_context.qmax = 2
        for image, timestamp in zip(frames, milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts = int(timestamp)
            container.mux(stream.encode(frame))
    return path


def make_two_face_image(print_scale, angle=0):
    """Return a bona fide face on the left, and a smaller print of another subject beside it."""
    attack = simulate_print(make_face_sample(11).image, np.random.default_rng(0))
    matrix = cv2.getRotationMatrix2D((130, 120), angle, print_scale)
    attack = cv2.warpAffine(attack, matrix, (260, 240), borderMode=cv2.BORDER_REPLICATE)
    image = np.hstack([BONAFIDE, attack])
    return cv2.copyMakeBorder(image, 0, 240, 0, 120, cv2.BORDER_REPLICATE)


@pytest.mark.parametrize(("scale", "angle"), [(0.9, 0), (0.72, 0), (0.85, 22)])
def test_smaller_print_beside_a_bonafide_face_decides(scale, angle, detector):
    (prediction,) = detector.judge([make_two_face_image(scale, angle)])
    assert [face.decision for face in prediction.faces] == ["bonafide", "attack"]
    assert prediction.faces[0].box == prediction.box
    assert prediction.faces[1].box[0] > 260
    assert (prediction.decision, prediction.n_faces) == ("attack", 2)
    assert prediction.score == prediction.faces[1].score


def test_training_skips_further_faces_and_gives_the_same_model(tmp_path):
    method, image = make_method("bsif-cepstrum", all_faces=True), make_two_face_image(0.9)
    entries = [Entry("two faces", image), Entry("print", PRINT, "print")]
    shared, unshared = (Trainer(ParallelExecutor(), tmp_path / name) for name in "ab")
    shared.crop(method, entries, "all")
    results = [trainer.fit(method, entries) for trainer in (shared, unshared)]
    assert [result.samples[0].n_faces for result in results] == [2, 1]
    assert np.array_equal(*(result.method.classifier_.coef_ for result in results))
    assert unshared.score(results[1].method, entries, "train")[0].n_faces == 2


def test_face_below_the_minimum_size_is_ignored(detector):
    assert len(detector.judge([make_two_face_image(0.45)])[0].faces) == 1


def test_box_selects_one_face(detector):
    (prediction,) = detector.judge([make_two_face_image(0.9)], [BBOX])
    assert (prediction.decision, [face.box for face in prediction.faces]) == ("bonafide", [BBOX])


def test_papers_method_scores_only_the_largest_face(train_detector):
    (prediction,) = train_detector("bsif-cepstrum").judge([make_two_face_image(0.85)])
    assert (prediction.decision, len(prediction.faces)) == ("bonafide", 1)


def test_explanation_shows_the_deciding_face(detector):
    explanation = detector.explain(make_two_face_image(0.9))
    assert explanation.judged.decision == "attack"
    total = sum(explanation.blocks.values()) + explanation.bias
    assert total == pytest.approx(explanation.judged.score)


def test_training_uses_only_the_largest_face(caplog):
    entries = [*make_entries(make_samples(range(2))), Entry("two", make_two_face_image(0.9))]
    with caplog.at_level("INFO", "bob.pad.fvbsif"):
        Detector.from_entries(make_method("bsif-cepstrum", all_faces=True), entries)
    assert caplog.records[-1].args == ("9",)


def test_watch_counts_every_face(detector):
    *_, state = detector.watch(make_video((make_two_face_image(0.9), 30)))
    assert (state.decision, state.n_faces) == ("attack", 2)


@pytest.mark.parametrize("start", [0, 7, 22, 38, 45])
def test_one_second_of_attack_rejects_an_array(start, detector):
    video = make_video((BONAFIDE, start), (PRINT, 15), (BONAFIDE, 45 - start))
    assert detector.judge([video], [BBOX])[0].decision == "attack"


def test_one_second_of_attack_rejects_a_variable_rate_file(detector, tmp_path):
    frames = make_video((BONAFIDE, 60), (PRINT, 1), (BONAFIDE, 60))
    milliseconds = np.r_[np.arange(61) * 20, 2200 + np.arange(60) * 20]
    path = write_timed_video(tmp_path / "a.mkv", frames, milliseconds)
    assert detector.judge([path], [BBOX])[0].decision == "attack"


def test_forged_last_timestamp_does_not_thin_the_sampling(detector, tmp_path):
    frames = make_video((BONAFIDE, 20), (PRINT, 10), (BONAFIDE, 21))
    path = write_timed_video(tmp_path / "a.mkv", frames, np.r_[np.arange(50) * 100, 10**7])
    assert detector.judge([path], [BBOX])[0].decision == "attack"


def test_attack_rejects_an_animation(detector, tmp_path):
    video = make_video((BONAFIDE, 13), (PRINT, 3), (BONAFIDE, 14))
    first, *others = map(Image.fromarray, video)
    first.save(tmp_path / "a.png", save_all=True, append_images=others, duration=333)
    assert detector.judge([tmp_path / "a.png"], [BBOX])[0].decision == "attack"


def test_video_that_is_bonafide_only_at_uniform_positions_is_an_attack(detector):
    video = make_video((PRINT, 50))
    video[5::10] = BONAFIDE
    assert detector.judge([video], [BBOX])[0].decision == "attack"


def test_sampled_frames_depend_on_the_content_and_are_reproducible():
    def get_sampled_indices(seed):
        video = np.random.default_rng(seed).integers(256, size=(90, 40, 40, 3), dtype=np.uint8)
        boxes = {index: (index / 100, 0, 36, 36) for index in range(90)}
        (sample,) = FaceCropper(frames_per_second=3).transform([video], [boxes])
        return [round(100 * crops.bbox[0]) for crops in sample.frames]

    assert get_sampled_indices(0) == get_sampled_indices(0) != get_sampled_indices(1)
    assert [index // 5 for index in get_sampled_indices(0)] == list(range(18))


def test_long_video_has_ninety_samples():
    video = np.random.default_rng(0).integers(256, size=(2000, 32, 32, 3), dtype=np.uint8)
    (sample,) = FaceCropper(frames_per_second=3).transform([video], [(0, 0, 32, 32)])
    assert len(sample.frames) == 90


def test_one_failing_sample_does_not_reject_a_video(detector):
    video = make_video((BONAFIDE, 20), (PRINT, 5), (BONAFIDE, 20))
    (prediction,) = detector.judge([video], [BBOX])
    assert [score < detector.threshold_ for score in prediction.frame_scores].count(True) == 1
    assert prediction.decision == "bonafide"


def test_attack_frame_beside_a_frame_without_a_face_decides(detector):
    video = make_video((BONAFIDE, 20), (PRINT, 5), (EMPTY, 5), (BONAFIDE, 20))
    assert detector.judge([video])[0].decision == "attack"


def test_a_second_of_tight_crops_rejects_a_video(train_detector):
    x, y, width, height = BBOX
    close_up = cv2.resize(PRINT[y - 6 : y + height + 6, x - 6 : x + width + 6], (260, 240))
    video = make_video((BONAFIDE, 20), (close_up, 15), (BONAFIDE, 20))
    assert train_detector().judge([video])[0].status == "tight-crop"


@pytest.mark.parametrize("phase", [0, 1])
@pytest.mark.parametrize(("image", "expected"), [(BONAFIDE, "bonafide"), (PRINT, "attack")])
def test_strobe_is_scored_by_its_lit_frames(phase, image, expected, detector):
    video = make_video((image, 50))
    video[phase::2] //= 12
    (prediction,) = detector.judge([video])
    assert (prediction.decision, len(prediction.frame_scores)) == (expected, 10)
    assert [state.decision for state in detector.watch(video)][-15:] == [expected] * 15


@pytest.mark.parametrize("colour", [0, 128, 255])
@pytest.mark.parametrize("margins", [(0, 0, 150, 150), (60, 60, 0, 0), (10, 90, 200, 30)])
@pytest.mark.parametrize("has_box", [False, True])
def test_bars_do_not_change_the_score(colour, margins, has_box, train_detector):
    padded = cv2.copyMakeBorder(BONAFIDE, *margins, cv2.BORDER_CONSTANT, value=(colour,) * 3)
    offset = (margins[2], margins[0], 0, 0)
    boxes = [BBOX, tuple(np.add(BBOX, offset))] if has_box else None
    expected, actual = train_detector().judge([BONAFIDE, padded], boxes)
    assert (actual.status, actual.score) == ("ok", expected.score)
    assert actual.box == actual.faces[0].box == tuple(np.add(expected.box, offset))


def test_padded_face_crop_is_a_tight_crop(train_detector):
    x, y, width, height = BBOX
    crop = PRINT[y - 8 : y + height + 8, x - 8 : x + width + 8]
    assert (
        train_detector().judge([np.pad(crop, ((80, 80), (90, 90), (0, 0)))])[0].status
        == "tight-crop"
    )


def test_plain_background_is_not_padding():
    mask = cv2.ellipse(np.zeros((240, 260), np.uint8), (130, 120), (58, 75), 0, 0, 360, 1, -1)
    image = np.where(mask[..., None], BONAFIDE, 255).astype(np.uint8)
    assert FaceCropper(views=("wide",)).transform([image], [BBOX])[0].status == "ok"


def test_shared_frame_in_bars_scores_as_its_content(train_detector, shared_directory):
    path = shared_directory / "inputs" / "scenes" / "bars.jpg"
    content = cv2.imread(str(path))[:, 200:385, ::-1]
    actual, expected, twin = train_detector().judge([path, content, path.with_stem("bars_clean")])
    assert actual.score == pytest.approx(expected.score)
    # The twin is another JPEG encoding, whose pixels and detected box differ.
    assert actual.decision == twin.decision == "bonafide"


@pytest.mark.parametrize(
    ("name", "expected_status"), [("padded_crop.jpg", "tight-crop"), ("strobe.mp4", "ok")]
)
def test_shared_scene_matches_its_twin(name, expected_status, train_detector, shared_directory):
    path = shared_directory / "inputs" / "scenes" / name
    actual, expected = train_detector().judge([path, path.with_stem(f"{path.stem}_clean")])
    assert actual.status == expected.status == expected_status
    assert actual.score == pytest.approx(expected.score, abs=0.15)


@pytest.mark.parametrize("bbox", [(0, 0, 0, 0), (90, 80, 9, 9), (900, 0, 80, 80), (np.nan,) * 4])
@pytest.mark.parametrize("method", ["fvbsif-fusion", "fvbsif", "bsif-cepstrum-iris"])
def test_callers_unusable_box_is_invalid(method, bbox, train_detector):
    (prediction,) = train_detector(method).judge([BONAFIDE], [bbox])
    assert (prediction.status, prediction.decision) == ("invalid-box", "rejected")


def test_databases_unusable_box_falls_back_and_is_counted():
    entry = Entry("annotated", BONAFIDE, boxes=(0, 0, 0, 0), allows_box_fallback=True)
    entries = [entry, *make_entries(make_samples(range(2)))]
    detector = Detector.from_entries(make_method("bsif-cepstrum"), entries)
    assert detector.provenance_["rejected"] == "0 of 9 rejected; detection replaced the box of 1"
    (prediction,) = detector.judge([entry])
    assert (prediction.status, prediction.is_box_replaced) == ("ok", True)


def test_close_up_selfie_is_not_a_tight_crop():
    image = cv2.resize(BONAFIDE[60:188, 82:178], (480, 640))
    cropper = make_method("fvbsif-fusion").cropper
    assert cropper.transform([image], [(25, 100, 430, 430)])[0].status == "ok"
