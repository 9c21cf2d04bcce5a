"""A run's history as TensorBoard event files, written without TensorFlow."""

import struct
import time
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.storage import files


def write_events(folder: files.Path, history: Sequence[Mapping[str, Any]], start: int) -> None:
    """Writes ``history[start:]`` as a new file, because a bucket cannot append.

    TensorBoard reads a folder's files in the order of their names.
    """
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    now = time.time()
    events = [Event(wall_time=now, file_version="brain.Event:2")]
    for line in history[start:]:
        event = Event(wall_time=now, step=line["step"])
        for name, value in line.items():
            if name not in ("phase", "epoch", "step"):
                event.summary.value.add(tag=f"{line['phase']}/{name}", simple_value=value)
        events.append(event)
    data = b""
    for event in events:
        body = event.SerializeToString()
        for part in (struct.pack("<Q", len(body)), body):
            data += part + struct.pack("<I", masked_crc32c(part))
    files.write_bytes(folder / "tensorboard" / f"events.out.tfevents.{start:010d}.jaxdgp", data)
