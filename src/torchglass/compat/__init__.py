"""depyf's names, for programs that were written against it."""
