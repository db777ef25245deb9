"""The build cache: a store behind HTTP, or behind ccache's helper protocol."""
