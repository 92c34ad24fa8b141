import copy

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone

from bob.pad.fvbsif import Detector
from bob.pad.fvbsif.database.simulate import simulate_frames, simulate_print, write_video
from bob.pad.fvbsif.script.figures import compute_heat_maps
from helpers.simulated import (
    SMALL_CODEBOOK,
    make_face_sample,
    make_fit_arguments,
    make_samples,
    save_image,
    write_invalid_files,
)


def test_heat_map_is_red_over_printed_half(run_fvbsif, train_detector, tmp_path):
    image, bbox, *_ = make_face_sample(11)
    is_right_half = np.arange(image.shape[1]) >= bbox[0] + bbox[2] / 2
    image[:, is_right_half] = simulate_print(image, np.random.default_rng(0))[:, is_right_half]
    photo = save_image(tmp_path / "half.png", image)
    train_detector("fvbsif").save(tmp_path / "model")
    output = run_fvbsif("explain", tmp_path / "model", photo, "-o", tmp_path / "why.png")
    assert [line.split()[0] for line in output.splitlines()[1:3]] == ["fisher", "bias"]
    figure = np.asarray(Image.open(tmp_path / "why.png"), int)
    heat_map = figure[:, int(0.29 * figure.shape[1]) : int(0.55 * figure.shape[1])]
    left, right = np.array_split((heat_map[..., 0] - heat_map[..., 2]).mean(axis=0), 2)
    assert left.mean() < 0 < right.mean()


@pytest.mark.parametrize(("blocks", "block_count"), [(None, 4), (("face_tapered",), 1)])
def test_video_gives_one_contribution_per_block(
    blocks, block_count, run_fvbsif, train_detector, tmp_path
):
    unused_options = dict.fromkeys([*SMALL_CODEBOOK, "network"]) if blocks else {}
    detector = clone(train_detector()).set_params(blocks=blocks, **unused_options)
    detector.fit(*make_fit_arguments(make_samples([0, 1]))).save(tmp_path / "model")
    frames = simulate_frames(make_face_sample(10).image, np.random.default_rng(0), 5)
    video, figure_path = write_video(tmp_path / "a.mp4", frames), tmp_path / "new" / "why.png"
    output = run_fvbsif("explain", tmp_path / "model", video, "-o", figure_path)
    assert len(output.splitlines()) == 2 + block_count
    assert Image.open(figure_path).height > 300


def test_title_has_threshold_of_model(run_fvbsif, model_file, train_detector, tmp_path):
    photo = save_image(tmp_path / "a.png", make_face_sample(10).image)
    output = run_fvbsif("explain", model_file, photo, "-o", tmp_path / "why.svg")
    assert f"threshold {train_detector().threshold_:+.3f}" in output


@pytest.mark.parametrize("margin", [-0.3, 0.3])
@pytest.mark.parametrize("attack_type", [None, "print"])
def test_heat_map_agrees_with_the_decision(attack_type, margin, train_detector):
    detector, image = (
        copy.copy(train_detector("fvbsif")),
        make_face_sample(10, 0, attack_type).image,
    )
    video = np.array(list(simulate_frames(image, np.random.default_rng(0), 5)))
    detector.threshold_ = detector.decision_function([video])[0] - margin
    heat_maps = compute_heat_maps(detector.explain(video))
    assert sum(heat.mean() for heat in heat_maps.values()) == pytest.approx(margin)


def test_unfamiliar_sample_shows_its_distance(run_fvbsif, model_file, tmp_path):
    detector = Detector.load(model_file)
    detector.method_.familiarity_.limit_ = 1e-6
    detector.save(tmp_path / "model")
    photo = save_image(tmp_path / "a.png", make_face_sample(10).image)
    outlier = detector.explain(photo).outlier
    assert outlier.distance > outlier.limit == 1e-6
    output = run_fvbsif("explain", tmp_path / "model", photo, "-o", tmp_path / "why.svg")
    assert f"rejected: distance {outlier.distance:.3f}" in output
    assert "#2166ac" not in (tmp_path / "why.svg").read_text()  # The colour of bona fide.


def test_rejected_sample_is_an_error(get_error_line, model_file, tmp_path):
    figure_path = tmp_path / "why.png"
    for name, status in write_invalid_files(tmp_path).items():
        assert status in get_error_line("explain", model_file, tmp_path / name, "-o", figure_path)
    assert not figure_path.exists()
