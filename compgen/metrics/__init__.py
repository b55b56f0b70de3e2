"""Scores and error analyses of predicted text."""
