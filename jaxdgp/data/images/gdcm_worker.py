"""Runs GDCM in processes of its own, because a damaged file can make it end the one that it is in.

As a script, this file is such a process: it takes paths, and answers each with pixels or a reason.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

_idle: list[subprocess.Popen[bytes]] = []


def decode(path: Path) -> np.ndarray:
    """A DICOM file's stored values. As in pydicom, a failure is a `RuntimeError`."""
    try:
        worker = _idle.pop()
    except IndexError:
        # In a session of its own, so that Ctrl-C is not taken for a damaged file.
        worker = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    assert worker.stdin is not None
    assert worker.stdout is not None
    try:
        pickle.dump(path.absolute(), worker.stdin)
        worker.stdin.flush()
        answer = pickle.load(worker.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        worker.kill()
        worker.communicate()
        raise RuntimeError("gdcm: it crashed, so the file is probably damaged") from None
    _idle.append(worker)
    if isinstance(answer, str):
        raise RuntimeError(answer)
    return answer


def stop_idle() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().communicate()


def _serve() -> None:
    import pydicom

    # Whatever the decoder prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError):
        while True:
            path = pickle.load(sys.stdin.buffer)
            try:
                record = pydicom.dcmread(path, force=True)
                answer: object = pydicom.pixels.pixel_array(record, decoding_plugin="gdcm")
            except Exception as error:
                answer = str(error) or type(error).__name__
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
