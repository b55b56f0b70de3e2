"""What is trainable: everything, or a prompt."""
