"""Office-Home under DomainBed's protocol, each domain left out in turn. It wants an accelerator.

jaxdgp study --config=office_home --workdir=runs/office_home
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config() -> ConfigDict:
    return jaxdgp.get_study_config("pacs:office_home")
