"""PACS under DomainBed's protocol, each domain left out in turn. It wants an accelerator.

jaxdgp study --config=pacs --workdir=runs/pacs
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config

_METHODS = ("erm", "irm", "vrex", "group_dro", "coral", "mixup", "sd", "fishr", "eqrm", "miro")


def get_config(base: str = "pacs") -> ConfigDict:
    config = study_config(base, _METHODS)
    config.leave_one_out = True
    # DomainBed's ranges, for `search.trials`.
    config.search.default_space = (
        "optim.learning_rate=log_uniform,1e-5,3.16e-4",
        "optim.weight_decay=log_uniform,1e-6,1e-2",
        f"train.batch_size=log_uniform,8,{32 if base == 'domain_net' else 45}",
    )
    return config
