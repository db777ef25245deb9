"""What every tool stands on: checked memory access, tables, threads, errors and safe files."""
