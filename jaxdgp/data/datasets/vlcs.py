"""VLCS: five kinds of object in four collections of photographs. You supply the files.

Fang, Xu and Rockmore, Unbiased Metric Learning, 2013.
"""

from jaxdgp.data.images.domainbed import Benchmark

_BENCHMARK = Benchmark(
    title="VLCS",
    folder="VLCS",
    domains=("Caltech101", "LabelMe", "SUN09", "VOC2007"),
    classes=5,
    address="http://www.eecs.qmul.ac.uk/~dl307/project_iccv2017",
)
default_config = _BENCHMARK.default_config
domain_names = _BENCHMARK.domain_names
files = _BENCHMARK.files
load = _BENCHMARK.load
