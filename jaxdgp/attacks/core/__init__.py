"""What attacks are made of: their protocol, and their mathematics."""
