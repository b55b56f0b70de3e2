"""The `cgen` command: one thin module for each subcommand."""
