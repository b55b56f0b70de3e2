"""What is trainable: everything, a prompt, or LoRA's matrices."""
