"""What a command does, from its config to its report: one package for each."""
