"""The plugin for the simulated XDNA NPUs."""
