"""ELF, the object format of Linux and most other Unix systems."""
