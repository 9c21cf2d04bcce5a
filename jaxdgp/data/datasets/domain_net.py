"""DomainNet: 345 kinds of object in six styles. You supply the files.

Peng, Bai, Xia, Huang, Saenko and Wang, Moment Matching for Multi-Source Domain Adaptation, 2019.
"""

from jaxdgp.data.images.domainbed import Benchmark

_BENCHMARK = Benchmark(
    title="DomainNet",
    folder="domain_net",
    domains=("clipart", "infograph", "painting", "quickdraw", "real", "sketch"),
    classes=345,
    address="http://ai.bu.edu/M3SDA/",
)
default_config = _BENCHMARK.default_config
domain_names = _BENCHMARK.domain_names
files = _BENCHMARK.files
load = _BENCHMARK.load
