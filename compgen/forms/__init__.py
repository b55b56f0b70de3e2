"""Trees, and the formalisms that programs are written in."""
