"""What differs between processors: a file for each, and `architecture.py` for the form that they take."""
