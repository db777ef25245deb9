"""Link-time optimisation, for a linker of any object format."""
