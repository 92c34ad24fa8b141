"""HEIC and AVIF photos. The container is parsed in Python, and FFmpeg decodes the tiles."""

from collections.abc import Iterator
from itertools import chain, groupby, product
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from .._utils.parallel import item_thread_count
from ..types import Frame
from . import limits
from .decode_pass import EncodedFile, open_binary
from .errors import DecodeError
from .heif_container import ByteReader, HeifItem, read_primary_item
from .image import decode_strictly
from .image_file import validate_file_size

if TYPE_CHECKING:
    from av import VideoFrame

_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"mif1", b"mif2"}
# An image sequence is a video track.
_SEQUENCE_BRANDS = {b"avis", b"msf1"}
#: By item type: FFmpeg's decoder, and the property that configures it.
_CODECS = {b"hvc1": ("hevc", b"hvcC"), b"av01": ("libdav1d", b"av1C")}
# Each thread holds a tile.
_MAX_THREADS = 8
# The code of an unspecified primaries, transfer or matrix field (ITU-T H.273).
_UNSPECIFIED = 2
# The OBU types that start a frame, and the maximum number of layers of an AVIF image.
_AV1_FRAME_TYPES, _MAX_AV1_LAYERS = (3, 6), 4
_MAX_AV1_OBUS = 4096
# The turns are anticlockwise. OpenCV rotates much faster than NumPy copies a rotated view.
_ROTATION_BY_QUARTER_TURNS = {
    1: cv2.ROTATE_90_COUNTERCLOCKWISE,
    2: cv2.ROTATE_180,
    3: cv2.ROTATE_90_CLOCKWISE,
}


def detect_heif_format(header: bytes) -> str | None:
    """Return ``AVIF`` or ``HEIC`` from the ``ftyp`` box in ``header``, or None for a video."""
    box_content = header[8 : int.from_bytes(header[:4])]
    brands = {box_content[start : start + 4] for start in range(0, len(box_content), 4)}
    if brands & _SEQUENCE_BRANDS:
        return None
    return "AVIF" if b"avif" in brands else "HEIC" if brands & _HEIC_BRANDS else None


def iter_heif_frames(file: EncodedFile, heif_format: str) -> Iterator[Frame]:
    """Yield the primary image, assembled and upright."""
    import av  # Slow to import, and other photos do not need it.

    with decode_strictly():
        validate_file_size(file, heif_format)
        with open_binary(file) as stream:
            item = read_primary_item(stream.read())
        try:
            image = _apply_transforms(_build_image(item), item)
        except av.FFmpegError:  # Its errno describes the content, so it is not chained as a cause.
            raise DecodeError(f"the {heif_format} image cannot be decoded") from None
    yield Frame(0, image)


def _build_image(item: HeifItem) -> np.ndarray:
    """Decode a grid (ISO/IEC 23008-12, 6.6.2.3), or a single image as a grid of one tile."""
    from .display import convert_video_frame

    if item.item_type == b"grid":
        grid, tiles = ByteReader(b"".join(item.extents[:1])), item.tiles
        field_size = 4 if grid.read_integer(2) & 1 else 2
        row_count, column_count = grid.read_integer(1) + 1, grid.read_integer(1) + 1
        width, height = grid.read_integer(field_size), grid.read_integer(field_size)
    else:
        tiles, row_count, column_count = [item], 1, 1
        width, height = _read_size(item)
    limits.validate_image_size(width, height)
    if len(tiles) != row_count * column_count:
        raise DecodeError(f"the {column_count}x{row_count} grid has {len(tiles)} tiles")
    tile_width, tile_height = _read_size(tiles[0])
    if not (0 < width <= column_count * tile_width and 0 < height <= row_count * tile_height):
        raise DecodeError(f"the tiles do not cover the {width}x{height} image")
    profile = item.properties.get(b"nclx") or tiles[0].properties.get(b"nclx")
    image = np.empty((height, width, 3), np.uint8)
    positions = product(range(row_count), range(column_count))
    for (row, column), frame in zip(positions, _decode_tiles(tiles), strict=True):
        if profile:
            _apply_colour_profile(frame, profile)
        region = image[row * tile_height :, column * tile_width :][:tile_height, :tile_width]
        region[:] = convert_video_frame(frame, 1)[: region.shape[0], : region.shape[1]]
    return image


def _read_size(item: HeifItem) -> tuple[int, int]:
    box = ByteReader(item.properties.get(b"ispe", b""))
    box.read_version()
    return box.read_integer(4), box.read_integer(4)


def _decode_tiles(tiles: list[HeifItem]) -> Iterator["VideoFrame"]:
    """Yield one frame per tile. Tiles may share data, so the limits apply to their sum."""
    import av

    pixel_count = 0
    for (decoder_name, configuration), group in groupby(_iter_coded_tiles(tiles), lambda t: t[0]):
        codec: Any = av.CodecContext.create(decoder_name, "r")
        codec.extradata = configuration
        codec.options = {"max_pixels": str(limits.MAX_IMAGE_PIXELS), "err_detect": "explode"}
        codec.thread_count = min(item_thread_count.get(), _MAX_THREADS)
        codec.thread_type = "AUTO"
        # None drains the decoder.
        for packet in chain((av.Packet(content) for _, content in group), [None]):
            for frame in codec.decode(packet):
                if frame.is_corrupt:
                    raise DecodeError("a tile of the image is corrupt")
                pixel_count += frame.width * frame.height
                limit = 4 * limits.MAX_IMAGE_PIXELS  # Edge tiles are padded.
                limits.validate_limit("the grid", pixel_count, limit, "decoded pixels")
                yield frame


def _iter_coded_tiles(tiles: list[HeifItem]) -> Iterator[tuple[tuple[str, bytes], bytes]]:
    """Yield the decoder's name and configuration, and the bitstream, of each tile."""
    byte_count = 0
    for tile in tiles:
        if tile.item_type not in _CODECS:
            raise DecodeError(f"HEIF items of type {tile.item_type!r} are not supported")
        if not (tile.extents and all(tile.extents)):
            raise DecodeError("the HEIF file is truncated or corrupt")
        decoder_name, property_type = _CODECS[tile.item_type]
        configuration = bytes(tile.properties.get(property_type, b""))
        byte_count += len(configuration) + sum(map(len, tile.extents))
        limits.validate_limit("the tile data", byte_count, limits.MAX_SLOW_FORMAT_BYTES, "bytes")
        content = b"".join(tile.extents)
        if tile.item_type == b"av01":
            _validate_av1_frame_count(content)
        yield (decoder_name, configuration), content


def _validate_av1_frame_count(content: bytes) -> None:
    """Reject a whole sequence in one item, as PyAV would hold all of its frames in memory."""
    reader, frame_count = ByteReader(content), 0
    for _ in range(_MAX_AV1_OBUS):  # AV1 specification, 5.3.
        header = reader.read_integer(1)
        frame_count += (header >> 3 & 15) in _AV1_FRAME_TYPES
        reader.read_bytes(header >> 2 & 1)  # The extension header.
        reader.read_bytes(reader.read_varint() if header & 2 else len(reader.remainder))
        if not reader.remainder:
            break
    if reader.remainder or frame_count > _MAX_AV1_LAYERS:
        raise DecodeError("the AVIF item is not a single image")


def _apply_colour_profile(frame: "VideoFrame", profile: memoryview) -> None:
    """Apply an ``nclx`` box, as the bitstream may not describe its colours."""
    box = ByteReader(profile[4:])
    for name in "color_primaries", "color_trc", "colorspace":
        if (code := box.read_integer(2)) != _UNSPECIFIED:
            setattr(frame, name, code)
    frame.color_range = 1 + (box.read_integer(1) >> 7)  # FFmpeg's limited is 1, and full is 2.


def _apply_transforms(image: np.ndarray, item: HeifItem) -> np.ndarray:
    """Crop, rotate and flip. An EXIF orientation only repeats these, so it is ignored."""
    for property_type, content in item.properties.items():
        box = ByteReader(content)
        if property_type == b"clap":
            image = _crop_clean_aperture(image, box)
        elif property_type == b"irot" and (quarter_turns := box.read_integer(1) & 3):
            image = cv2.rotate(image, _ROTATION_BY_QUARTER_TURNS[quarter_turns])
        elif property_type == b"imir":
            image = cv2.flip(image, box.read_integer(1) & 1)
    return np.ascontiguousarray(image)


def _crop_clean_aperture(image: np.ndarray, box: ByteReader) -> np.ndarray:
    """The box holds four fractions: the size, and the offset from the image's centre."""
    width, height, x, y = (box.read_integer(4, signed=True) / box.read_integer(4) for _ in range(4))
    left, top = int((image.shape[1] - width) / 2 + x), int((image.shape[0] - height) / 2 + y)
    image = image[max(top, 0) :, max(left, 0) :][: round(height), : round(width)]
    if min(width, height) < 1 or not image.size:
        raise DecodeError("the clean aperture is outside the image")
    return image
