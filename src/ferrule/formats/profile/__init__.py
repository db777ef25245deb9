"""LLVM's instrumentation profiles: raw as a program writes them, indexed as a compiler reads them, and as text."""
