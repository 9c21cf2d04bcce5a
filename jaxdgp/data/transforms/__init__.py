"""Resizing, normalising and augmenting images on the device."""
