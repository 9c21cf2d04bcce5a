"""Attacks 64 made-up models of 100,000 rows and 10 classes: python -m tests.fleets.large_fleet"""

import resource
import time

from jaxdgp.config.attacks import attack_defaults
from tests.fleets.support import attack, make_fleet, make_pool

if __name__ == "__main__":
    fleet = make_fleet(make_pool(0, rows=80_000, targets=20_000, classes=10), 64, 0.6, 0)
    began = time.perf_counter()
    attack(fleet, steps=attack_defaults().steps)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.perf_counter() - began:.0f} s, and at most {peak:.2f} GiB")
