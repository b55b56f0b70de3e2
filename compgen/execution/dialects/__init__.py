"""Runs the SQL of other databases on SQLite with its own meaning, or not at all."""
