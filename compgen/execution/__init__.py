"""Runs programs on a database, so that their answers can be compared."""
