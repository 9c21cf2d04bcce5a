"""``jaxdgp bench --certify``: whether this hardware trains rightly, and how fast."""
