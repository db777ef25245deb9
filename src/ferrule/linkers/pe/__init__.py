"""The Windows linker. link.py lists its passes."""
