"""One run folder: train, evaluate, report, predict."""
