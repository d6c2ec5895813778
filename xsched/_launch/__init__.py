"""Puts programs under the scheduler: `run`, `env`, bundles and `enable`."""
