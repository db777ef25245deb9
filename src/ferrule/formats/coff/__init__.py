"""COFF object files, import libraries and module-definition files."""
