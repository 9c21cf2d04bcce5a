"""Times an audit of a million rows, as CSV and as NPZ: python -m tests.audits.large_file"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv


def write(folder, rows):
    rng = np.random.default_rng(0)
    labels, domain = rng.integers(10, size=rows), rng.choice(list("ABCDE"), rows)
    member = (domain != "E") & (rng.random(rows) < 0.5)
    logits = rng.normal(size=(rows, 10)) + np.eye(10)[labels] * (3 + 0.2 * member)[:, None]
    ids = np.char.add("patient-", np.arange(rows).astype(str))
    table, archive = Path(folder, "large.csv"), Path(folder, "large.npz")
    np.savez(archive, logits=logits, labels=labels, member=member, domain=domain, id=ids)
    columns = {"id": ids, "label": labels, "member": member.astype(int), "domain": domain}
    columns |= {f"logit_{index}": logits[:, index] for index in range(10)}
    pyarrow.csv.write_csv(pyarrow.table(columns), table)
    return table, archive


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for path in write(folder, 1_000_000):
            command = [sys.executable, "-m", "jaxdgp", "audit", path, f"--workdir={path}.audit"]
            began = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            seconds, peak = time.perf_counter() - began, usage.ru_maxrss / 2**20
            print(f"{path.name}: {seconds:.0f} s, and at most {peak:.2f} GiB")
