"""Where the bytes of a binary went. `pe` and `macho` cut a file into `pieces`, and `sizes` adds those up."""
