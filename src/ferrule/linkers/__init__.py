"""One linker for each output format."""
