"""The steps that turn the typed Python modules into extension modules."""
