"""The model card that `jaxdgp choose` writes."""
