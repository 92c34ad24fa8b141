"""Opening a video, selecting its stream, and sampling its frames."""

import errno
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from .._utils.parallel import item_thread_count
from .._utils.sampling import sample_uniform_indices
from ..types import Frame
from . import limits
from .decode_pass import DecodePass, EncodedFile, get_byte_count, open_binary, scale_pixel_limit
from .display import convert_video_frame
from .errors import DecodeError, ReadError
from .video_decoding import PacketDecoder
from .video_index import PacketIndex, build_packet_index

# Playlist formats are excluded: they would make FFmpeg open the files and URLs that they name.
_CONTAINER_FORMATS = "mov,avi,matroska,mpeg,mpegts,asf,flv,ogg,gif,h264,hevc,m4v"
# Cover art, chapter thumbnails, and the tiles of a photo.
_STILL_DISPOSITIONS = (
    Disposition.attached_pic
    | Disposition.timed_thumbnails
    | Disposition.still_image
    | Disposition.dependent
)

# Each thread holds a frame, and FFmpeg recommends at most this count.
_MAX_THREADS = 16
# Each candidate stream costs a pass over the file.
_MAX_CANDIDATE_STREAMS = 8
# If all of this many frames are sampled, searching for packets to skip is wasted time.
_MIN_SEQUENTIAL_FRAMES = 100


def iter_video_frames(
    file: EncodedFile, decode_pass: DecodePass, container_format: str | None = None
) -> Iterator[Frame]:
    """Yield the sampled frames, except those that are corrupt."""
    limits.validate_limit("the video file", get_byte_count(file), limits.MAX_VIDEO_BYTES, "bytes")
    try:
        stream_index, packet_index, pixel_limit = _index_main_stream(file, container_format)
        decode_pass.note = "the video ends early" if packet_index.is_truncated else ""
        pending = deque(_select_indices(packet_index, decode_pass, pixel_limit))
        is_sequential = len(pending) == decode_pass.frame_count >= _MIN_SEQUENTIAL_FRAMES
        can_skip = packet_index.has_display_order and not is_sequential
        # With threads, a corrupt packet also loses valid frames nearby. So after the first lost
        # frame, the remaining ones are decoded on one thread.
        for thread_count in dict.fromkeys((min(item_thread_count.get(), _MAX_THREADS), 1)):
            if not pending:
                break
            with open_video(file, container_format) as container:
                stream = container.streams.video[stream_index]
                aspect_ratio = float(stream.sample_aspect_ratio or 1)
                stream.codec_context.thread_count = thread_count
                stream.codec_context.thread_type = "AUTO"
                scaled_limit = scale_pixel_limit(pixel_limit, decode_pass.count)
                decoder = PacketDecoder(stream, packet_index, scaled_limit)
                decode = decoder.decode_by_timestamp if can_skip else decoder.decode_by_counting
                for index, frame in decode(list(pending)):
                    if thread_count > 1 and not (pending and index == pending[0]):
                        break
                    if pending:
                        pending.popleft()
                    yield Frame(index, convert_video_frame(frame, aspect_ratio))
    except av.FFmpegError:  # Its errno describes the content, so it is not chained as a cause.
        raise DecodeError("not a photo or video that can be decoded") from None
    if len(pending) == decode_pass.sampled_count:
        raise DecodeError("no frame of the video can be decoded")
    if pending and not decode_pass.note:
        decode_pass.note = f"{len(pending)} of the sampled frames are corrupt"


@contextmanager
def open_video(file: EncodedFile, container_format: str | None = None) -> Iterator[InputContainer]:
    """Open a file that has a video. Select its stream with :func:`list_video_streams`.

    If a read fails, the block raises ReadError at its end.
    """
    options = {
        "format_whitelist": container_format or _CONTAINER_FORMATS,
        "max_pixels": str(limits.MAX_IMAGE_PIXELS),
    }
    with (
        _VideoInput(file) as source,
        av.open(source, "r", container_format, options) as container,
    ):
        if not list_video_streams(container):
            raise DecodeError("the file has no video stream that can be decoded")
        yield container


class _VideoInput:
    """FFmpeg's input file, which defers a read error, as demuxers report one as a truncation.

    It has no name, so that FFmpeg can neither parse that as a URL nor trust its suffix.
    """

    def __init__(self, file: EncodedFile) -> None:
        self._stream = open_binary(file)
        self._error: OSError | None = None

    def __enter__(self) -> Any:
        return self

    def __exit__(self, _type: Any, error: BaseException | None, _traceback: Any) -> None:
        self._stream.close()
        if self._error and isinstance(error, Exception | None):
            raise ReadError.from_os_error(self._error) from None

    def read(self, size: int) -> bytes:
        try:
            return b"" if self._error else self._stream.read(size)
        except OSError as error:
            self._error = error
            return b""

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._stream.seek(offset, whence)
        except (OSError, ValueError, OverflowError) as error:
            # A corrupt index gives an invalid offset, which is no failure of the storage.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                self._error = error
            return -1

    def tell(self) -> int:
        return self._stream.tell()


def list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the candidates for the main stream: default streams first, then by frame size."""

    def get_priority(stream: av.VideoStream) -> tuple[bool, int]:
        codec = stream.codec_context
        return Disposition.default in stream.disposition, codec.width * codec.height

    streams = _list_non_still_streams(container)
    if streams and streams[0].codec_context is None:  # The other streams would be its previews.
        return []
    return sorted((item for item in streams if item.codec_context), key=get_priority, reverse=True)


def _list_non_still_streams(container: InputContainer) -> list[av.VideoStream]:
    return [item for item in container.streams.video if not item.disposition & _STILL_DISPOSITIONS]


def _index_main_stream(
    file: EncodedFile, container_format: str | None
) -> tuple[int, PacketIndex, int]:
    """Return the main stream's index among the video streams, its packets and its pixel limit."""
    for rank in range(_MAX_CANDIDATE_STREAMS):
        with open_video(file, container_format) as container:
            streams = list_video_streams(container)
            if rank == len(streams):
                break
            packet_index = build_packet_index(streams[rank])
            # Cover art can also be a stream of one frame, without any disposition flag.
            if packet_index.frame_count > 1 or len(_list_non_still_streams(container)) == 1:
                is_gif = container.format.name == "gif"
                pixel_limit = limits.MAX_ANIMATION_PIXELS if is_gif else limits.MAX_VIDEO_PIXELS
                return container.streams.video.index(streams[rank]), packet_index, pixel_limit
    raise DecodeError("the file has still images, but no video stream that can be decoded")


def _select_indices(packet_index: PacketIndex, decode_pass: DecodePass, limit: int) -> list[int]:
    """Return the frame indices to decode. Apply the pixel limit to them, and to a retry."""
    indices = decode_pass.select_indices(packet_index.frame_count, lambda: packet_index.timeline)
    limits.validate_limit(
        "the video has too few keyframes, and",
        packet_index.count_decoded_pixels(indices),
        scale_pixel_limit(limit, decode_pass.count),
        "decoded pixels",
    )
    retry_indices = sample_uniform_indices(decode_pass.frame_count, decode_pass.retry_count)
    retry_pixel_count = packet_index.count_decoded_pixels(retry_indices)
    retry_limit = scale_pixel_limit(limit, decode_pass.retry_count)
    decode_pass.is_retry_within_limits = retry_pixel_count <= retry_limit
    return indices
