"""VLCS under DomainBed's protocol, each domain left out in turn. It wants an accelerator.

jaxdgp study --config=vlcs --workdir=runs/vlcs
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config() -> ConfigDict:
    return jaxdgp.get_study_config("pacs:vlcs")
