"""Augmenters, which recombine a task's training examples into new ones."""
