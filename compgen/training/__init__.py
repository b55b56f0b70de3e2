"""The one trainer: step plans, the mesh, checkpoints and hooks."""
