"""The `xsched` command."""
