"""Decoding, caching, comparing and rotating stored images."""
