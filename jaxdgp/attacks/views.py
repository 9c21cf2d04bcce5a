"""Views: the fitted attack, by an attacker who queries several views of a record and pools them.

They are the rows of its patient or object, and with ``attacks.image_views`` shifts and mirrors of
each image (Aerni, Zhang and Tramer, 2024).
"""

from jaxdgp.attacks.fitted import NEEDS, SCALE_FREE, default_config, fit, score

__all__ = ["NEEDS", "SCALE_FREE", "default_config", "fit", "score"]
ACCESS = "views"
CONTRASTS = ("iid", "all", "canary")
