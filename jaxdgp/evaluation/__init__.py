"""Turns predictions into measures: accuracy, stability and leakage."""
