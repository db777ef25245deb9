"""The Mach-O linker. `link.py` lists its passes."""
