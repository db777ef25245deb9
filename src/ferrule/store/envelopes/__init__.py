"""Compiler caches compress their entries, which hides the objects inside. These modules open and close them."""
