"""Time the largest inputs: ``python benchmarks/limits.py MODEL DIRECTORY [WORD...] [--tiny]``.

Each file is scored on one thread, from process start. Then four files are scored concurrently
under a memory limit. The files are simulated, and are cached in DIRECTORY (gigabytes). Words
select the rows whose names contain them. ``--tiny`` shrinks every file, as a smoke test.

A video has no face unless its name says so, which causes a retry with 15 frames. "Decoding" is the
CPU time without face detection and scoring.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import pandas as pd
from large_files import (
    write_16_bit_photo,
    write_animation,
    write_phone_photo,
    write_photo,
    write_video,
)
from measure import run_command

from bob.pad.fvbsif._utils.parallel import limit_library_threads
from bob.pad.fvbsif.io.errors import DecodeError
from bob.pad.fvbsif.io.reader import RETRY_FACTOR, FrameReader

VGA, FULL_HD, UHD, UHD_8K = (640, 480), (1920, 1080), (3840, 2160), (7680, 4320)
MP_12, MP_50, MP_127 = (4000, 3000), (8160, 6120), (13_024, 9768)
TINY_SIZE, TINY_FRAME_COUNT = (128, 96), 12
ADDRESS_SPACE_LIMIT_KB = 4_500_000
COLUMNS = ["Input", "MB", "Seconds", "CPU seconds", "Decoding", "Peak GB", "Status"]


class FileSpecification(NamedTuple):
    write: Callable[..., Path]
    size: tuple[int, int]
    options: dict


def specify_video(size, frame_count, **options):
    options = {"frame_count": frame_count, "has_face": False} | options
    return FileSpecification(write_video, size, options)


PHONE_OPTIONS = {"rate": 60, "gop_size": 60, "mbit": 55, "is_hdr": True, "is_rotated": True}
# The frame counts keep the sampled frames off the keyframes.
FILES = {
    "127 MP.jpg": FileSpecification(write_photo, MP_127, {"quality": 95}),
    "127 MP progressive.jpg": FileSpecification(
        write_photo, MP_127, {"quality": 97, "progressive": True}
    ),
    "127 MP.png": FileSpecification(write_photo, MP_127, {"compress_level": 1}),
    "127 MP smooth.webp": FileSpecification(
        write_photo, MP_127, {"noise_level": 0, "lossless": True, "quality": 0, "method": 0}
    ),
    "50 MP 16-bit LZW.tif": FileSpecification(write_16_bit_photo, MP_50, {}),
    "50 MP 16-bit.ppm": FileSpecification(write_16_bit_photo, MP_50, {}),
    "12 MP lossless.jp2": FileSpecification(write_photo, MP_12, {}),
    "127 MP.heic": FileSpecification(write_phone_photo, MP_127, {"qp": 25}),
    "50 MP HDR.heic": FileSpecification(write_phone_photo, MP_50, {"is_hdr": True}),
    "127 MP.avif": FileSpecification(write_phone_photo, MP_127, {"qp": 15}),
    "VGA 300 frames.webp": FileSpecification(
        write_animation, VGA, {"frame_count": 300, "method": 0, "kmax": 0}
    ),
    "a million frames.mp4": specify_video((64, 64), 10**6, mbit=0.02),
    "1080p H.264 10 min.avi": specify_video(FULL_HD, 18_000, gop_size=250, mbit=8),
    "4K H.264 1 min.mp4": specify_video(UHD, 1830, mbit=50),
    "4K60 HDR HEVC 1 min, face.mov": specify_video(
        UHD, 3660, codec="libx265", has_face=True, **PHONE_OPTIONS
    ),
    "8K H.264.mp4": specify_video(UHD_8K, 290, gop_size=10, mbit=30),
    # These two are past a limit.
    "130 MP.jpg": FileSpecification(write_photo, (13_200, 9900), {}),
    "over a million frames.mp4": specify_video((64, 64), 10**6 + 1, mbit=0.02),
}
CONCURRENT_FILES = {
    "four photos": ["127 MP.jpg", "127 MP.heic", "50 MP 16-bit LZW.tif", "50 MP HDR.heic"],
    "four videos": [name for name in FILES if "H.264" in name or "HEVC" in name],
}


def ensure_file(directory, name, is_tiny):
    """Return the path of a file of ``FILES``, after writing it unless it is cached."""
    path = directory / (f"tiny {name}" if is_tiny else name)
    if not path.exists():
        write, size, options = FILES[name]
        if is_tiny:
            counts = options.keys() & {"frame_count", "gop_size"}
            size, options = TINY_SIZE, options | dict.fromkeys(counts, TINY_FRAME_COUNT)
        write(directory / f"partial{path.suffix}", size, **options).rename(path)
    return path


def time_decoding(path, should_retry):
    """Return the CPU seconds of decoding a file as a cropper does."""
    start, reader = time.process_time(), FrameReader(path)
    with limit_library_threads(), suppress(DecodeError):
        for count in 5, 5 * RETRY_FACTOR:
            for _ in reader.iter_frames(count):
                pass
            if not (should_retry and reader.can_retry):
                break
    return time.process_time() - start


def score_files(model, paths):
    """Return the cost of ``fvbsif score`` under the memory limit, and the status of each file."""
    output_path = paths[0].with_name("scores.json")
    script = f'ulimit -v {ADDRESS_SPACE_LIMIT_KB}; exec fvbsif score --json "$@" > "$0"'
    arguments = output_path, "-j", len(paths), model, *paths
    cost = run_command("sh", "-c", script, *arguments, allowed_exit_codes=(0, 1, 3))
    return cost, [json.loads(line)["status"] for line in output_path.read_text().splitlines()]


def measure_row(model, label, paths):
    cost, statuses = score_files(model, paths)
    decoding_seconds = time_decoding(paths[0], statuses != ["ok"]) if len(paths) == 1 else None
    megabytes = round(sum(path.stat().st_size for path in paths) / 1e6)
    seconds = cost.seconds, cost.cpu_seconds, decoding_seconds
    return [label, megabytes, *seconds, cost.peak_gb, " ".join(statuses)]


@click.command(help=__doc__)
@click.argument("model")
@click.argument("directory", type=Path)
@click.argument("words", nargs=-1)
@click.option("--tiny", is_flag=True)
def main(model, directory, words, tiny):
    directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for label, names in ({name: [name] for name in FILES} | CONCURRENT_FILES).items():
        if not words or any(word in label for word in words):
            paths = [ensure_file(directory, name, tiny) for name in names]
            rows.append(measure_row(model, label, paths))
            print(*rows[-1], file=sys.stderr, flush=True)
    print(pd.DataFrame(rows, columns=COLUMNS).round(2).to_string(index=False, na_rep=""))


if __name__ == "__main__":
    main()
