"""DomainNet under DomainBed's protocol, each domain left out in turn. It wants an accelerator.

jaxdgp study --config=domain_net --workdir=runs/domain_net
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config() -> ConfigDict:
    return jaxdgp.get_study_config("pacs:domain_net")
