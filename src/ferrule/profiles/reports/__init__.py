"""`show`, `overlap` and `order`. Scripts parse their output, so its layout is llvm-profdata's."""
