"""In-context runs: retrieval, the room in a context, and the models that are prompted."""
