"""Searching a model for its outputs."""
