"""Terra Incognita by DomainBed's protocol, each domain left out in turn. It wants an accelerator.

jaxdgp study --config=terra_incognita --workdir=runs/terra_incognita
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config() -> ConfigDict:
    return jaxdgp.get_study_config("pacs:terra_incognita")
