"""The steps of the Windows linker that save their results, and that a relink recalls."""
