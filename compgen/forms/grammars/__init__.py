"""Context-free grammars of a task's targets: the type, its file, and inferring one."""
