"""Times ferrule beside the tools that it stands in for."""
