"""Linking LLVM modules, record by record."""
