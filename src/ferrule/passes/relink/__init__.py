"""Relinking, for any format: what one link learnt about each object, kept for the next."""
