"""Examples, readers, downloads and splitting."""
