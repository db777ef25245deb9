"""PE images: Windows executables and DLLs."""
