"""What the tests share. None of it uses ferrule's own readers."""
