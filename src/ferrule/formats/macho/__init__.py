"""Mach-O: objects, dylibs, text stubs, and the tables of a linked image."""
