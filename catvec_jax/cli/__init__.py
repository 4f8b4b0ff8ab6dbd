"""The `catvec` command: arguments in, tables out."""
