"""LLVM bitcode, as LLVM 22 writes it."""
