"""The index of a video's packets, built by demuxing without decoding."""

import re
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer

from . import limits
from .decode_pass import DEFAULT_FRAME_SECONDS, Timeline, clip_durations

# ITU-T H.264, B.1 and 7.3. No frame is reordered across an IDR picture.
_NAL_START_CODE = re.compile(rb"\x00\x00\x01(..)", re.DOTALL)
_IDR_START_CODE = re.compile(rb"\x00\x00\x01[\x25\x45\x65]")
_NAL_TYPE_MASK, _NON_IDR_SLICE, _IDR_SLICE = 0x1F, 1, 5
# The first byte of a slice header with first_mb_in_slice 0 and slice_type 7: all slices are intra.
_INTRA_PICTURE_HEADER = 0x88
# These have no timestamps. FFmpeg invents some, from a default or nominal frame rate.
_RAW_FORMATS = ("mjpeg", "h264", "hevc", "m4v")
# The checksum covers this many bytes of each packet.
_CHECKSUM_BYTES = 1024
# The last frame's stated duration is used from this length. A shorter one is often rounded or 0.
_MIN_STATED_SECONDS = 0.5


class PacketIndex(NamedTuple):
    """The arrays have one item per packet, in decoding order."""

    #: The packet's frame index, or -1 if it is never displayed.
    frame_indices: np.ndarray
    #: True where decoding can start.
    keyframe_mask: np.ndarray
    #: False if the indices within a GOP may differ from the display order.
    has_display_order: bool
    #: True if the packets end well before the duration that the header states.
    is_truncated: bool
    #: The pixels per frame, according to the header.
    frame_pixel_count: int
    #: This has one item per displayed frame.
    timeline: Timeline

    @property
    def frame_count(self) -> int:
        return int(self.frame_indices.max(initial=-1)) + 1

    def find_required_packets(self, indices: list[int]) -> np.ndarray:
        """Return the mask of the packets from each frame of ``indices`` back to its keyframe."""
        required_mask = np.zeros(len(self.frame_indices), bool)
        for end in np.flatnonzero(np.isin(self.frame_indices, indices)) + 1:
            # A frame that is displayed before its keyframe also references the previous GOP.
            is_earlier = self.frame_indices[:end] <= self.frame_indices[end - 1]
            start = np.flatnonzero(self.keyframe_mask[:end] & is_earlier).max(initial=0)
            required_mask[start:end] = True
        return required_mask

    def count_decoded_pixels(self, indices: list[int]) -> int:
        """Return the pixels that must be decoded to obtain the frames of ``indices``."""
        if len(indices) == self.frame_count:
            return len(self.frame_indices) * self.frame_pixel_count
        return int(self.find_required_packets(indices).sum()) * self.frame_pixel_count


def iter_packets(stream: av.VideoStream) -> Iterator[av.Packet]:
    container = cast(InputContainer, stream.container)
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except av.FFmpegError as error:  # A truncated file ends here.
        if isinstance(error, MemoryError):
            raise


def build_packet_index(stream: av.VideoStream) -> PacketIndex:
    """Demux the whole stream, because headers misstate the frame count."""
    codec = stream.codec_context
    limits.validate_frame_size(codec.width, codec.height)
    frame_pixel_count = codec.width * codec.height
    is_h264 = codec.codec.canonical_name == "h264"
    container_format = stream.container.format.name
    rows = [
        (
            packet.pts,
            packet.duration,
            packet.is_keyframe and (not is_h264 or _is_intra_picture(packet, codec.extradata)),
            packet.is_keyframe and is_h264 and _is_idr(packet),
            not (packet.is_discard or packet.is_corrupt)
            and (container_format != "mjpeg" or b"\xff\xd9" in bytes(packet)),
            zlib.crc32(memoryview(packet)[-_CHECKSUM_BYTES:]),
        )
        for packet in islice(iter_packets(stream), limits.MAX_FRAMES + 1)
    ]
    limits.validate_frame_count(len(rows))
    timestamps, stated_durations, is_keyframe, is_idr, is_displayed, checksums = (
        np.array(rows, float).reshape(-1, 6).T
    )
    display_order = np.flatnonzero(is_displayed)
    if has_timestamps := not np.isnan(timestamps).any():
        display_order = display_order[np.argsort(timestamps[display_order], kind="stable")]
    frame_indices = np.full(len(rows), -1)
    frame_indices[display_order] = np.arange(len(display_order))
    # AVI files and raw streams do not store the presentation time of an H.264 B-frame.
    is_reordered = has_timestamps and bool((np.diff(timestamps) < 0).any())
    has_display_order = not codec.has_b_frames or is_reordered
    durations = _compute_durations(
        stream, timestamps[display_order], stated_durations[display_order]
    )
    if container_format in _RAW_FORMATS:
        durations[:] = DEFAULT_FRAME_SECONDS
    # Each frame of MJPEG that is not displayed lacks its end marker.
    is_last_frame_truncated = container_format == "mjpeg" and not is_displayed[-1:].all()
    return PacketIndex(
        frame_indices,
        (is_keyframe if has_display_order else is_idr).astype(bool),
        has_display_order,
        is_last_frame_truncated or _is_truncated(stream, timestamps),
        frame_pixel_count,
        Timeline(durations, int(checksums.sum())),
    )


def _compute_durations(
    stream: av.VideoStream, timestamps: np.ndarray, stated_durations: np.ndarray
) -> np.ndarray:
    """Return the seconds for which each frame is displayed. The arrays are in ``time_base``."""
    time_base = float(stream.time_base or np.nan)
    seconds = np.diff(timestamps, append=np.nan) * time_base
    if len(seconds) > 1:
        last_seconds = stated_durations[-1] * time_base
        seconds[-1] = last_seconds if last_seconds >= _MIN_STATED_SECONDS else seconds[-2]
    return clip_durations(seconds)


def _is_intra_picture(packet: av.Packet, extradata: bytes | None) -> bool:
    """Intra refresh flags predicted pictures as keyframes, though no frame decodes from one."""
    for header in _iter_nal_headers(memoryview(packet), extradata or b""):
        if (nal_type := header[0] & _NAL_TYPE_MASK) in (_NON_IDR_SLICE, _IDR_SLICE):
            return nal_type == _IDR_SLICE or header[1] == _INTRA_PICTURE_HEADER
    return False


def _iter_nal_headers(content: memoryview, extradata: bytes) -> Iterator[bytes]:
    """Yield the first two bytes of each NAL unit of an H.264 packet."""
    if len(extradata) < 5 or extradata[0] != 1:
        yield from (match[1] for match in _NAL_START_CODE.finditer(content))
        return
    # With an avcC record (ISO/IEC 14496-15), each unit follows its length instead of a start code.
    offset, length_size = 0, (extradata[4] & 3) + 1
    while (start := offset + length_size) + 2 <= len(content):
        yield bytes(content[start : start + 2])
        offset = start + int.from_bytes(content[offset:start])


def _is_idr(packet: av.Packet) -> bool:
    content = memoryview(packet)
    return content[:4] == b"\0\0\0\1" and bool(_IDR_START_CODE.search(content))


def _is_truncated(stream: av.VideoStream, timestamps: np.ndarray) -> bool:
    """Compare the packets with the header by duration, because the frame rate may vary."""
    rate, container = stream.average_rate, cast(InputContainer, stream.container)
    if not (rate and stream.time_base and len(timestamps)):
        return False
    stated_seconds = [float((stream.duration or 0) * stream.time_base), float(stream.frames / rate)]
    if len(container.streams) == 1:  # An audio stream may be longer than the video.
        stated_seconds.append((container.duration or 0) / av.time_base)
    elif match := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
        stated_seconds.append(np.dot(list(map(float, match.groups())), (3600, 60, 1)))
    end_seconds = timestamps.max() * float(stream.time_base) + float(1 / rate)
    return bool(np.fmax(float(len(timestamps) / rate), end_seconds) < 0.9 * max(stated_seconds))
