"""Taking objects apart into pieces and streams, and putting them together again."""
