"""The unpacked size of an Arrow file, which pyarrow cannot tell without unpacking it.

The field numbers are those of File.fbs and Message.fbs in the Arrow format.
"""

import struct
from collections.abc import Iterator

import pyarrow as pa


def unpacked_size(content: pa.Buffer) -> int:
    return sum(map(_message_size, _messages(content)))


def _messages(content: pa.Buffer) -> Iterator[pa.Message]:
    if content[:6].to_pybytes() != b"ARROW1":
        yield from pa.ipc.MessageReader.open_stream(content)
        return
    (length,) = struct.unpack("<i", content[-10:-6])
    footer = content[-10 - length : -10].to_pybytes()
    for number in (2, 3):  # dictionaries and record batches
        for (offset,) in _vector(footer, _follow(footer, 0), number, "<q16x"):
            yield pa.ipc.read_message(content[offset:])


def _message_size(message: pa.Message) -> int:
    if message.type == "schema":
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _child(metadata, _follow(metadata, 0), 2)
    if message.type == "dictionary":
        batch = _child(metadata, batch, 1)
    buffers = _vector(metadata, batch, 2, "<qq")
    if not _child(metadata, batch, 3):  # not compressed
        return sum(abs(size) for _, size in buffers)
    # A compressed buffer starts with its full length, or with -1 if it was stored as it is.
    return sum(
        max(struct.unpack_from("<q", message.body, at)[0], size) for at, size in buffers if size
    )


def _follow(data: bytes, at: int) -> int:
    return at + struct.unpack_from("<I", data, at)[0]


def _child(data: bytes, table: int, number: int) -> int:
    """Where a field of a FlatBuffers table points, or 0 if it is absent."""
    directory = table - struct.unpack_from("<i", data, table)[0]
    entry = 4 + 2 * number
    if entry >= struct.unpack_from("<H", data, directory)[0]:
        return 0
    (offset,) = struct.unpack_from("<H", data, directory + entry)
    return offset and _follow(data, table + offset)


def _vector(data: bytes, table: int, number: int, item: str) -> Iterator[tuple[int, ...]]:
    at = _child(data, table, number)
    count = at and struct.unpack_from("<I", data, at)[0]
    return struct.iter_unpack(item, data[at + 4 : at + 4 + count * struct.calcsize(item)])
