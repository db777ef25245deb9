"""The only code that knows byte layouts. It holds no link policy and prints nothing."""
