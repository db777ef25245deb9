"""DWARF debug information."""
