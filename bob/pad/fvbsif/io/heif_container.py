"""The items of a HEIF file (ISO/IEC 23008-12). PyAV exposes its tiles, but not their layout."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from .._utils.varint import read_varint
from . import limits
from .errors import DecodeError

# These bound the time spent parsing. A phone writes three top-level boxes and a few KiB of meta.
_MAX_TOP_LEVEL_BOXES = 256
_MAX_META_BYTES = 4 << 20
_CORRUPT_MESSAGE = "the HEIF file is truncated or corrupt"


class ByteReader:
    """Reads big-endian fields, and raises DecodeError past the end of ``content``."""

    def __init__(self, content: bytes | memoryview) -> None:
        self.remainder = memoryview(content)

    def read_bytes(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.remainder):
            raise DecodeError(_CORRUPT_MESSAGE)
        content, self.remainder = self.remainder[:size], self.remainder[size:]
        return content

    def read_integer(self, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.read_bytes(size), signed=signed)

    def read_varint(self) -> int:
        try:
            value, byte_count = read_varint(self.remainder)
        except ValueError:
            raise DecodeError(_CORRUPT_MESSAGE) from None
        self.read_bytes(byte_count)
        return value

    def read_version(self) -> int:
        """Read the header of a full box, and discard its flags."""
        return self.read_integer(4) >> 24

    def iter_boxes(self) -> Iterator[tuple[bytes, "ByteReader"]]:
        """Yield the type and content of each box (ISO/IEC 14496-12, 4.2)."""
        while self.remainder:
            size, box_type = self.read_integer(4), bytes(self.read_bytes(4))
            if size == 0:
                content_size = len(self.remainder)
            else:
                content_size = self.read_integer(8) - 16 if size == 1 else size - 8
            yield box_type, ByteReader(self.read_bytes(content_size))


@dataclass
class HeifItem:
    """A coded image, a grid of other items, or metadata."""

    item_type: bytes = b""
    #: The content of each property box by its type, in the order in which they apply.
    properties: dict[bytes, memoryview] = field(default_factory=dict)
    #: The parts of the item's data.
    extents: list[memoryview] = field(default_factory=list)
    #: A grid's tiles, in row-major order.
    tiles: list["HeifItem"] = field(default_factory=list)


def read_primary_item(content: bytes) -> HeifItem:
    """Return the image that a viewer shows."""
    top_level_boxes = islice(ByteReader(content).iter_boxes(), _MAX_TOP_LEVEL_BOXES)
    if not (meta := next((box for name, box in top_level_boxes if name == b"meta"), None)):
        raise DecodeError("the HEIF file has no meta box")
    limits.validate_limit("the HEIF meta box", len(meta.remainder), _MAX_META_BYTES, "bytes")
    meta.read_version()
    # An absent box reads as a header without content.
    boxes = defaultdict(lambda: ByteReader(bytes(4)), meta.iter_boxes())
    items: dict[int, HeifItem] = defaultdict(HeifItem)
    _read_types(boxes[b"iinf"], items)
    _read_locations(boxes[b"iloc"], items, (memoryview(content), boxes[b"idat"].remainder))
    _read_properties(boxes[b"iprp"], items)
    _read_references(boxes[b"iref"], items)
    return items[boxes[b"pitm"].read_integer(4 if boxes[b"pitm"].read_version() else 2)]


def _read_types(box: ByteReader, items: dict[int, HeifItem]) -> None:
    box.read_bytes(4 if box.read_version() else 2)  # The entry count.
    for _, entry in box.iter_boxes():
        if (version := entry.read_version()) >= 2:
            item = items[entry.read_integer(2 if version == 2 else 4)]
            item.item_type = bytes(entry.read_bytes(6)[2:])


def _read_locations(
    box: ByteReader, items: dict[int, HeifItem], sources: tuple[memoryview, memoryview]
) -> None:
    """Set the extents. ``sources`` are the file and the ``idat`` box, by construction method."""
    version = box.read_version()
    offset_size, length_size = divmod(box.read_integer(1), 16)
    base_size, index_size = divmod(box.read_integer(1), 16)
    id_size = 2 if version < 2 else 4
    for _ in range(box.read_integer(id_size)):
        item = items[box.read_integer(id_size)]
        construction_method = box.read_integer(2) & 15 if version else 0
        is_external = box.read_integer(2) != 0 or construction_method >= len(sources)
        base_offset, extent_count = box.read_integer(base_size), box.read_integer(2)
        # Without a length field there is one extent, whatever the count states.
        for _ in range(extent_count if length_size else 1):
            box.read_bytes(index_size if version else 0)
            start = base_offset + box.read_integer(offset_size)
            length = box.read_integer(length_size)
            if not is_external:
                source = sources[construction_method][start:]
                # An extent past the end is left empty: it is an error only if the image needs it.
                item.extents.append(source[: length or None if length <= len(source) else 0])


def _read_properties(box: ByteReader, items: dict[int, HeifItem]) -> None:
    properties: list[tuple[bytes, memoryview]] = []
    for box_type, child in box.iter_boxes():
        if box_type == b"ipco":
            properties = [(name, content.remainder) for name, content in child.iter_boxes()]
        elif box_type == b"ipma":
            version, flags = child.read_integer(1), child.read_integer(3)
            index_size, index_mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
            for _ in range(child.read_integer(4)):
                item = items[child.read_integer(4 if version else 2)]
                for _ in range(child.read_integer(1)):
                    if index := child.read_integer(index_size) & index_mask:
                        name, content = properties[index - 1]
                        # An item may have two colr boxes: nclx and an ICC profile.
                        item.properties[bytes(content[:4]) if name == b"colr" else name] = content


def _read_references(box: ByteReader, items: dict[int, HeifItem]) -> None:
    id_size = 4 if box.read_version() else 2
    for reference_type, reference in box.iter_boxes():
        if reference_type == b"dimg":
            item = items[reference.read_integer(id_size)]
            tile_count = reference.read_integer(2)
            item.tiles = [items[reference.read_integer(id_size)] for _ in range(tile_count)]
