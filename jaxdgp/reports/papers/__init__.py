"""All that reports know of particular papers: their numbers, claims, methods and layouts."""

# The method that the field compares every other with.
BASELINE = "erm"
# These have the same colour in every report.
COMPARED = (
    *(BASELINE, "random_match", "irm", "csd", "matchdg", "perfect_match", "hybrid"),
    *("group_dro", "vrex", "coral", "mmd", "dann"),
)
# The attacks of the stable-features paper, which lead each table.
ATTACKS = ("loss", "classifier", "entropy", "modified_entropy")
