"""From the objects' CodeView to a PDB. pdb.py lists the steps."""
