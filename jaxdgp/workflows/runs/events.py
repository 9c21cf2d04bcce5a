"""A run's history as TensorBoard event files, written without TensorFlow.

The format is small enough to write here. The libraries that write it import PyTorch or TensorFlow
where either is installed, which costs every run seconds.
"""

import struct
import time
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.storage import files


def write_events(folder: files.Path, history: Sequence[Mapping[str, Any]], start: int) -> None:
    """Writes ``history[start:]`` as a new file, because a bucket cannot append.

    TensorBoard reads a folder's files in the order of their names.
    """
    # Protocol buffers. Event: 1 wall time, 2 step, 3 file version, 5 summary. Summary: 1 values.
    # Value: 1 tag, 2 number. A field starts with 8 times its number, plus a code for its type.
    wall_time = b"\x09" + struct.pack("<d", time.time())
    events = [wall_time + _field(3, b"brain.Event:2")]
    for line in history[start:]:
        summary = b"".join(
            _field(1, _field(1, f"{line['phase']}/{name}".encode()) + struct.pack("<Bf", 21, value))
            for name, value in line.items()
            if name not in ("phase", "epoch", "step")
        )
        events.append(wall_time + b"\x10" + _varint(line["step"]) + _field(5, summary))
    parts = (part for event in events for part in (struct.pack("<Q", len(event)), event))
    data = b"".join(part + struct.pack("<I", _masked_crc32c(part)) for part in parts)
    files.write_bytes(folder / "tensorboard" / f"events.out.tfevents.{start:010d}.jaxdgp", data)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _masked_crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
