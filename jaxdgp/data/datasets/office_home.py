"""Office-Home: 65 everyday things as art, clip art, product shots and photos. You supply the files.

Venkateswara, Eusebio, Chakraborty and Panchanathan, Deep Hashing Network for Unsupervised Domain
Adaptation, 2017.
"""

from jaxdgp.data.images.domainbed import Benchmark

_BENCHMARK = Benchmark(
    title="Office-Home",
    folder="office_home",
    domains=("Art", "Clipart", "Product", "Real World"),
    classes=65,
    address="http://hemanthdv.org/OfficeHome-Dataset/",
)
default_config = _BENCHMARK.default_config
domain_names = _BENCHMARK.domain_names
files = _BENCHMARK.files
load = _BENCHMARK.load
