"""The `linda` command and its subcommands."""
