"""PACS: seven kinds of object as paintings, cartoons, photos and sketches. You supply the files.

Li, Yang, Song and Hospedales, Deeper, Broader and Artier Domain Generalization, 2017.
"""

from jaxdgp.data.images.domainbed import Benchmark

_BENCHMARK = Benchmark(
    title="PACS",
    folder="PACS",
    domains=("art_painting", "cartoon", "photo", "sketch"),
    classes=7,
    address="http://www.eecs.qmul.ac.uk/~dl307/project_iccv2017",
)
default_config = _BENCHMARK.default_config
domain_names = _BENCHMARK.domain_names
files = _BENCHMARK.files
load = _BENCHMARK.load
