import pytest

from jaxdgp.config.defaults import section_defaults
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.classifier import build_model
from jaxdgp.types import DataSpec, ImageFormat


@pytest.fixture(params=["cpu", "accelerator"])
def each_path(request):
    with ops.force_path(request.param):
        yield request.param


@pytest.fixture
def make_model():
    """From a name, an input shape and ``model`` keys to the model, its section and its spec."""

    def make(name, shape, classes=10, **options):
        config = section_defaults("model", name)
        config.update(options)
        spec = DataSpec(
            stored_shape=shape,
            image=ImageFormat() if len(shape) == 3 else None,
            num_classes=classes,
            num_sources=2,
            has_objects=False,
        )
        return build_model(config, spec), config, spec

    return make
