"""Reads users' tables and writes ours."""
