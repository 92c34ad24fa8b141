import os
from collections import Counter
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from bob.pad.fvbsif.database.simulate import simulate_frames, write_video
from bob.pad.fvbsif.database.user_data import read_entries
from bob.pad.fvbsif.io.reader import read_frames
from bob.pad.fvbsif.script.main import main
from helpers.simulated import make_face_sample, save_image
from helpers.streams import encode_mjpeg, serve_streams

pytestmark = pytest.mark.usefixtures("working_directory")

SHORT_CLIPS = ("--clips", "1", "--frames", "6", "--delay", "0", "--no-window")
BLACK_FRAMES = [np.zeros((240, 260, 3), np.uint8)] * 6


def make_frames(attack_type=None, count=7, subject=10):
    image = make_face_sample(subject, 0, attack_type).image
    return list(simulate_frames(image, np.random.default_rng(0), count))


def write_session():
    return write_video("session.mp4", make_frames() + make_frames("screen"))


def count_clips():
    return Counter((entry.attack_type, entry.subject) for entry in read_entries("data"))


def test_file_gives_clips_that_train_reads(run_fvbsif):
    output = run_fvbsif("capture", "data", write_session(), "-y", *SHORT_CLIPS)
    assert count_clips() == {(None, "001"): 1, ("replay", "001"): 1}
    assert "4 more people, 29 more bona fide samples and 29 more attacks" in output
    output = run_fvbsif("train", "data", "-o", "model", "-m", "bsif-cepstrum")
    assert "0 of 2 rejected" in output
    assert "Record 4 more people, 29 more bona fide samples and 29 more attacks" in output


def test_stream_is_reopened_for_each_class_and_person():
    live, replay = make_frames(), make_frames("screen")
    bodies = map(encode_mjpeg, [live, live, replay, live, replay])
    with serve_streams(*bodies) as server:
        arguments = ["capture", "data", server.url, *SHORT_CLIPS]
        result = CliRunner().invoke(main, arguments, input="\n\ny\n\n\nn\n")
    assert result.exit_code == 0, result.output
    assert count_clips().keys() == {(k, s) for k in (None, "replay") for s in ("001", "002")}
    for directory, expected in ("bonafide", live), ("attack/replay", replay):
        frames = read_frames(f"data/{directory}/002/001.mp4", 100)
        assert cv2.absdiff(np.array([f.image for f in frames]), np.array(expected[1:])).mean() < 3


def test_second_run_keeps_the_size_and_the_clips(run_fvbsif):
    arguments = "capture", "data", write_session(), "-y", "--subject", "ann", *SHORT_CLIPS
    run_fvbsif(*arguments, "--size", "320x300")
    content = Path("data/bonafide/ann/001.mp4").read_bytes()
    run_fvbsif(*arguments, "--species", "print")
    assert count_clips() == {(None, "ann"): 2, ("replay", "ann"): 1, ("print", "ann"): 1}
    assert Path("data/bonafide/ann/001.mp4").read_bytes() == content
    assert read_frames("data/attack/print/ann/001.mp4", 1)[0].image.shape == (300, 320, 3)


def test_clip_without_a_face_is_discarded(run_fvbsif):
    video = write_video("a.mp4", make_frames(count=3) + BLACK_FRAMES + make_frames(count=10))
    output = run_fvbsif("capture", "data", video, "-y", *SHORT_CLIPS, exit_code=1)
    assert "Discarded" in output
    assert "--subject 001" in output  # The source ended within the replay.
    assert [path.as_posix() for path in Path("data").glob("*/**/*.mp4")] == [
        "data/bonafide/001/001.mp4"
    ]
    assert all(frame.image.any() for frame in read_frames("data/bonafide/001/001.mp4", 6))


@pytest.mark.parametrize(("error", "expected_count"), [(None, 12), (cv2.error, 1)])
def test_window_is_optional(error, expected_count, run_fvbsif, monkeypatch):
    monkeypatch.setenv("DISPLAY", "mock")
    for name in "waitKey", "destroyAllWindows":
        monkeypatch.setattr(cv2, name, mock.Mock())
    monkeypatch.setattr(cv2, "imshow", mock.Mock(side_effect=error))
    run_fvbsif("capture", "data", write_session(), "-y", *SHORT_CLIPS[:-1])
    assert cv2.imshow.call_count == expected_count
    assert count_clips().total() == 2


@pytest.mark.parametrize(
    "arguments",
    [
        *("--size=640", "--size=641x480", "--size=9x9"),
        *("--subject=../a", "--subject=", "--subject=Dev", "--subject=replay"),
        *("--species=real", "--species=not-live", "--species=1"),
    ],
)
def test_invalid_option_is_a_usage_error(arguments, run_fvbsif):
    run_fvbsif("capture", "data", "a.mp4", arguments, exit_code=2)
    assert not os.listdir()


def test_missing_source_creates_nothing(get_error_line):
    assert "'missing.mp4'" in get_error_line("capture", "data", "missing.mp4")
    assert not os.listdir()


def test_directory_of_another_layout_is_refused(get_error_line):
    save_image(Path("data/train/real/a.png"), BLACK_FRAMES[0])
    assert "layout" in get_error_line("capture", "data", "a.mp4")
