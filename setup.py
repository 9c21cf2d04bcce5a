"""Packaging. ``configs/`` and ``experiments/`` ship inside the ``jaxdgp`` package."""

from pathlib import Path

from setuptools import find_packages, setup

EXTRAS = {
    # The CUDA of PyTorch's own wheels, so that the two share one set of libraries.
    "cuda": ["jax[cuda13]"],
    "cuda12": ["jax[cuda12]"],
    "tpu": ["jax[tpu]"],
    "gcs": ["gcsfs"],
    "causal": ["pgmpy>=1.1"],
    "dp": ["dp-accounting>=0.5"],
    "dicom": [
        "pydicom>=3",
        "python-gdcm>=3.0.22",
        "pyjpegls>=1.5",
        "pylibjpeg>=2",
        "pylibjpeg-openjpeg>=2",
    ],
    "pretrained": ["huggingface-hub>=0.30", "safetensors>=0.4"],
    "onnx": ["onnx>=1.17", "onnxruntime>=1.19"],
    "stats": ["pyreadstat>=1.3.2"],
    "bench": ["opacus>=1.5.3", "torch>=2.6"],
}
# Later PyTorch brings CUDA 13, and with it a second cuDNN.
EXTRAS["bench-cuda12"] = [*EXTRAS["cuda12"], *EXTRAS["bench"], "torch<2.11"]
EXTRAS["dev"] = [
    *EXTRAS["causal"],
    *EXTRAS["dp"],
    *EXTRAS["dicom"],
    *EXTRAS["gcs"],
    *EXTRAS["pretrained"],
    *EXTRAS["onnx"],
    *EXTRAS["stats"],
    *EXTRAS["bench"],
    "hypothesis",
    "import-linter",
    "mypy",
    "openpyxl",
    "polars>=1.3",
    "pytest>=8",
    "pytest-xdist",
    "ruff",
    "setuptools>=70.1",
    "tensorboard",
    "transformers>=4.50",
]

setup(
    name="jaxdgp",
    version="0.1.0",
    description="Domain generalisation and privacy attacks in JAX, with a control for shift",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["jaxdgp", "jaxdgp.*"]),
        "jaxdgp.configs",
        "jaxdgp.experiments",
        "jaxdgp.experiments.rivals",
    ],
    package_dir={"jaxdgp.configs": "configs", "jaxdgp.experiments": "experiments"},
    package_data={
        "jaxdgp": ["py.typed"],
        "jaxdgp.reports.render": ["templates/*"],
        "jaxdgp.reports.papers": ["*.json"],
    },
    install_requires=[
        "beautifulsoup4>=4.12",
        "cloudpickle>=3",
        "etils[epath]>=1.12",
        "flax>=0.12.7",
        "jax>=0.10",
        "jinja2>=3.1",
        "joblib>=1.4",
        "matplotlib>=3.8",
        "ml-collections>=1.1",
        "ml-dtypes!=0.7.0",  # That release takes most of a second to import.
        "numpy>=2",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12",
        "pandas>=2.2",
        "pillow>=10.1",
        "platformdirs>=4",
        "psutil>=5.9",
        "pyarrow>=16",
        "python-calamine>=0.3",
        "requests>=2.31",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "tensorflow-datasets>=4.9.9",
        "threadpoolctl>=3.1",
        "tqdm>=4.66",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["jaxdgp = jaxdgp.cli.main:run"]},
)
