"""Trains a fleet, and keeps its models' outputs in a folder."""
