"""Encoding of RGB frames as a video file."""

from collections.abc import Iterable, Mapping
from itertools import chain

import av
import numpy as np

from .._utils.files import write_atomically
from ..types import PathLike


def encode_video(
    path: PathLike,
    images: Iterable[np.ndarray],
    frame_rate: int,
    options: Mapping[str, str],
    *,
    codec: str = "libx264",
) -> None:
    """Write RGB frames of even size atomically, in the container of the suffix.

    ``options`` are the encoder's.
    """
    contiguous_images = map(np.ascontiguousarray, images)
    first_image = next(contiguous_images)
    with (
        write_atomically(path) as temporary_path,
        av.open(f"file:{temporary_path}", "w", options={"fflags": "+bitexact"}) as container,
    ):
        stream = container.add_stream(codec, frame_rate, dict(options))
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = first_image.shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for image in chain([first_image], contiguous_images):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
