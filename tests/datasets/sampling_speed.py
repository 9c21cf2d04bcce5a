"""Times a million rows of alarm, here and in pgmpy: python -m tests.datasets.sampling_speed"""

import gzip
import time

from pgmpy.readwrite import BIFReader
from pgmpy.sampling import BayesianModelSampling

from jaxdgp.data.bayes.bif import read_network
from jaxdgp.data.bayes.networks import sample
from jaxdgp.data.folders import data_folder

ROWS = 1_000_000


def warm_seconds(draw):
    draw(1000)
    started = time.perf_counter()
    assert len(draw(ROWS)) == ROWS
    return time.perf_counter() - started


if __name__ == "__main__":
    path = data_folder() / "bayes_nets" / "alarm.bif.gz"
    network = read_network(path)
    model = BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()
    sampler = BayesianModelSampling(model)
    ours = warm_seconds(lambda rows: sample(network, [0], rows)[0])
    theirs = warm_seconds(lambda rows: sampler.forward_sample(rows, seed=0, show_progress=False))
    print(f"jaxdgp {ours:.2f} s, pgmpy {theirs:.2f} s: {theirs / ours:.0f} times as fast")
