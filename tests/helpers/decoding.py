"""Small videos and animations whose frames show their index, and assertions on decoded frames."""

import av
import numpy as np
import pytest
from PIL import Image

from bob.pad.fvbsif.io.errors import DecodeError
from bob.pad.fvbsif.io.reader import read_frames

#: x264 options for B-frames, with a keyframe every 12 frames.
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:keyint=12:scenecut=0"}
#: The pixel count of a frame of :func:`make_indexed_frame`.
FRAME_PIXELS = 96 * 32


def make_indexed_frame(index):
    """Return a frame that encodes ``index`` in six black or white bars."""
    bars = np.repeat(255 * (index >> np.arange(6) & 1), 16).astype(np.uint8)
    return np.tile(bars[:, None], (32, 1, 3))


def make_indexed_frames(count):
    return [make_indexed_frame(index) for index in range(count)]


def encode_video(
    path, frames, codec="libx264", options=None, *, muxer_options=None, display=None, aspect=None
):
    with av.open(str(path), "w", options=muxer_options) as container:
        stream = container.add_stream(codec, rate=25, options=options)
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = {"mjpeg": "yuvj420p", "gif": "rgb8"}.get(codec, "yuv420p")
        context.thread_count = 1
        if aspect:
            context.sample_aspect_ratio = aspect
        if display:
            stream.set_display_rotation(**display)
        for image in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    return path


def encode_rotated_video(path, frames, degrees, **options):
    """Store upright frames rotated, as a phone does, with a display matrix that restores them."""
    stored = [np.ascontiguousarray(np.rot90(frame, -degrees // 90)) for frame in frames]
    return encode_video(path, stored, display={"degrees": degrees}, **options)


def write_indexed_video(path, count, *arguments, **options):
    return encode_video(path, make_indexed_frames(count), *arguments, **options)


def write_animation(path, frames, **options):
    import pillow_avif  # noqa: F401

    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, duration=40, max_threads=1, **options)
    return path


def read_indices(source, count):
    """Return the indices of the sampled frames, after asserting that each frame shows its index."""
    frames = read_frames(source, count)
    indices = [index for index, _ in frames]
    bit_values = 1 << np.arange(6)
    assert [int((image[16, 8::16, 0] > 127) @ bit_values) for _, image in frames] == indices
    return indices


def read_photo(source):
    [(index, image)] = read_frames(source, 5)
    assert (index, image.dtype, image.shape[2:]) == (0, np.uint8, (3,))
    return image


def get_decode_error(source):
    """Return the error of reading ``source``, after asserting that it is one short line."""
    with pytest.raises(DecodeError) as caught:
        read_frames(source, 5)
    [line] = str(caught.value).splitlines()
    assert 10 < len(line) <= 100
    return caught.value


def assert_images_close(image, expected, mean_error=0.0):
    expected = np.atleast_3d(expected)
    assert image.shape[:2] == expected.shape[:2]
    assert abs(image.astype(int) - expected).mean() <= mean_error
