# The build makes this module. Its shared library holds all the compiled ones too.
MODULES: dict[str, str]  # for each, the name that its entry point has there
