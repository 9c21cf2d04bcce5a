"""Terra Incognita: wild animals at four camera traps. You supply the files.

Beery, Van Horn and Perona, Recognition in Terra Incognita, 2018.
"""

from jaxdgp.data.images.domainbed import Benchmark

_BENCHMARK = Benchmark(
    title="Terra Incognita",
    folder="terra_incognita",
    domains=("location_100", "location_38", "location_43", "location_46"),
    classes=10,
    address="http://lila.science/datasets/caltech-camera-traps",
)
default_config = _BENCHMARK.default_config
domain_names = _BENCHMARK.domain_names
files = _BENCHMARK.files
load = _BENCHMARK.load
