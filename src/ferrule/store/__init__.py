"""A content-addressed store for builds. docs/store-format.md describes what it keeps on disk."""
