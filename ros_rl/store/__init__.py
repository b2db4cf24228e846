"""Everything that is kept on disk or read from it."""
