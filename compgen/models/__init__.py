"""Networks, tokenizers, and reading and writing weights."""
