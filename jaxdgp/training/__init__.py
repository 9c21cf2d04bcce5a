"""The one step, the one loop, and checkpoints."""
