"""What differs between processors, one file for each."""
