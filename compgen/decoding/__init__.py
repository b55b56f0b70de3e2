"""Searching for a model's outputs: greedily or with a beam, freely or within a grammar."""
