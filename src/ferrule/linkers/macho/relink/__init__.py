"""The steps of the Mach-O linker that save their results, and that a relink recalls."""
