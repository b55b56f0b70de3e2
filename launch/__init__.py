"""Submitting runs to TPU VMs. Imports no JAX."""
