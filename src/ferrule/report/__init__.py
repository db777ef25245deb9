"""Looking inside a link: where a binary's bytes went, and why a symbol is in it."""
