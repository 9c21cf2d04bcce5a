"""Arrays to features and logits."""
