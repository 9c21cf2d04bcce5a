"""One file for each attack. `jaxdgp.attacks.protocol` says what a file holds."""

# The order of results.csv. A file that is not named here comes last.
ORDER = (
    *("classifier", "loss", "bounded_loss", "entropy", "modified_entropy"),
    *("lira", "lira_offline", "rmia", "quantile", "label_only", "baseline", "blind"),
)
