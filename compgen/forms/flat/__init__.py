"""The flat target form, in which a program has no brackets, and its grammar."""
