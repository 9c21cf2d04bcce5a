"""Stands for the package ``experiments/rivals``, which a checkout and a wheel hold elsewhere."""

from jaxdgp.config.files import shipped_folder

__path__ = [str(shipped_folder("experiments") / "rivals")]
