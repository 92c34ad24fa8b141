"""The variable-length integers (LEB128) of protobuf and AV1."""

# Enough for 64 bits.
_MAX_BYTE_COUNT = 10


def read_varint(content: memoryview, offset: int = 0) -> tuple[int, int]:
    """Return the integer at ``offset``, and the offset after it."""
    value = 0
    for index, byte in enumerate(content[offset : offset + _MAX_BYTE_COUNT]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError("a truncated field")
