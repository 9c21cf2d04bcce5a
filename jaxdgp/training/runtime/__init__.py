"""Devices, hosts, signals and the compilation cache."""
