"""Why a symbol is in a link. `pe` and `macho` each give a `Program`, and `explain` follows its references."""
