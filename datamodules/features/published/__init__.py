"""Other projects' feature files, one module a family."""
