"""The configuration, a run from start to end, and sweeps."""
