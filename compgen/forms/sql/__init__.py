"""SQL, read by sqlglot."""
