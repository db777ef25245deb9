"""Builds the benchmarks' inputs from Debian's source packages. docs/benchmarks.md describes each corpus."""
