"""Compare the fusions with YuNet and a MiniFASNet, on NUAA: ``python benchmarks/peer.py``.

Set ``MINIFASNET`` to ``models/best/98.20/best_model.onnx`` of johnraivenolazo/face-antispoof-onnx,
and ``YUNET`` to ``face_detection_yunet_2023mar.onnx``. The peer is used as its authors trained it,
on other data; the fusions are trained on NUAA's train group.
"""

from collections import defaultdict
from functools import partial
from itertools import batched, cycle
from pathlib import Path

import click
import cv2
import numpy as np
import onnxruntime
from measure import measure_wall_time
from nuaa import RATE_COLUMNS, format_rates, make_fraction_option, read_entries

from bob.pad.fvbsif import Detector
from bob.pad.fvbsif._utils.parallel import limit_library_threads
from bob.pad.fvbsif.augmentation.transforms import ROBUSTNESS_TRANSFORMS
from bob.pad.fvbsif.evaluation.tables import Table
from bob.pad.fvbsif.io.reader import read_frames
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training.labels import get_bonafide_mask
from bob.pad.fvbsif.types import REJECTED_SCORE, AnnotatedImage, Entry

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
#: The side of the peer's crop: in pixels after resizing, and in units of the box's longer side.
CROP_SIZE, CROP_SCALE = 128, 1.5
#: The width in pixels at which the peer detects faces.
DETECTION_WIDTH = 160


def load_opencv_network(path):
    """Return the network's forward function."""
    network = cv2.dnn.readNetFromONNX(str(path))

    def run_network(batch):
        network.setInput(batch)
        return network.forward()

    return run_network


def load_onnx_runtime_network(path):
    """Return the network's forward function."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})[0]


def crop_peer_input(image, bbox):
    side = int(CROP_SCALE * bbox[2:].max())
    left, top = (bbox[:2] + (bbox[2:] - side) / 2).astype(int).tolist()
    crop = image[max(top, 0) : top + side, max(left, 0) : left + side]
    pad_top, pad_left = max(-top, 0), max(-left, 0)
    pad_bottom, pad_right = side - pad_top - crop.shape[0], side - pad_left - crop.shape[1]
    padding = pad_top, pad_bottom, pad_left, pad_right
    crop = cv2.copyMakeBorder(crop, *padding, cv2.BORDER_REFLECT_101)
    interpolation = cv2.INTER_AREA if side > CROP_SIZE else cv2.INTER_LANCZOS4
    return cv2.resize(crop, (CROP_SIZE, CROP_SIZE), interpolation=interpolation)


def compute_peer_margin(face_detector, run_network, image):
    """Return the bona fide logit minus the attack logit, for the largest face."""
    scale = DETECTION_WIDTH / image.shape[1]
    downscaled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    face_detector.setInputSize(downscaled.shape[1::-1])
    _, detections = face_detector.detect(cv2.cvtColor(downscaled, cv2.COLOR_RGB2BGR))
    if detections is None:
        return REJECTED_SCORE
    bbox = max(detections[:, :4] / scale, key=lambda bbox: bbox[2] * bbox[3])
    batch = cv2.dnn.blobFromImage(crop_peer_input(image, bbox), 1 / 255)
    ((bonafide_logit, attack_logit),) = run_network(batch)
    return bonafide_logit - attack_logit


def compute_fusion_margin(detector, image):
    return detector.method_.judge_entry(Entry("photo", image)).score - detector.threshold_


@limit_library_threads()
def run_systems(systems, entries):
    """Return the seconds and the margin of each photo, by system and "clean" or "augmented"."""
    results, transforms = defaultdict(list), cycle(ROBUSTNESS_TRANSFORMS.values())
    # The systems alternate by batch, so that all run under the same load, with warm caches.
    for batch in batched(entries, 25):
        clean = [read_frames(entry.path, 1)[0].image for entry in batch]
        augmented = [next(transforms)(AnnotatedImage(image, None)).image.copy() for image in clean]
        for name, compute_margin in systems.items():
            for condition, images in ("clean", clean), ("augmented", augmented):
                results[name, condition] += [measure_wall_time(compute_margin, i) for i in images]
    return {key: np.transpose(pairs) for key, pairs in results.items()}


@click.command(help=__doc__)
@click.option("--minifasnet", envvar="MINIFASNET", type=EXISTING_FILE, required=True)
@click.option("--yunet", envvar="YUNET", type=EXISTING_FILE, required=True)
@make_fraction_option(0.1)
def main(minifasnet, yunet, fraction):
    train, test = read_entries(fraction, "train"), read_entries(fraction, "dev", "eval")
    face_detector = cv2.FaceDetectorYN.create(str(yunet), "", (DETECTION_WIDTH, 120), 0.8)
    peer_networks = {
        "Peer on OpenCV": load_opencv_network(minifasnet),
        "Peer on ONNX Runtime": load_onnx_runtime_network(minifasnet),
    }
    systems = {
        name: partial(compute_peer_margin, face_detector, run_network)
        for name, run_network in peer_networks.items()
    }
    for method_name in "fvbsif-fusion", "fvbsif-mobile":
        for label, options in {"cascade": {}, "YuNet": {"face_detector": yunet}}.items():
            detector = Detector.from_entries(make_method(method_name, **options), train)
            systems[f"{method_name}, {label}"] = partial(compute_fusion_margin, detector)

    results, is_bonafide = run_systems(systems, test), get_bonafide_mask(test)
    median_ms = {name: 1000 * np.median(results[name, "clean"][0]) for name in systems}
    fastest_peer_ms = min(median_ms[name] for name in peer_networks)
    rows = []
    for name in systems:
        row = [name, median_ms[name], median_ms[name] / fastest_peer_ms]
        for condition in "clean", "augmented":
            _, margins = results[name, condition]
            row += format_rates(margins, is_bonafide, 0)
        rows.append(row)
    title = f"{len(test)} photos of 640x480: median ms on one core, and rates in %"
    click.echo(Table.from_rows(title, ["", "ms", "Ratio", *RATE_COLUMNS], rows))


if __name__ == "__main__":
    main()
