"""CodeView, the debug information in COFF objects and PDB files."""
