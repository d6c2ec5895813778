"""The server. Start at server.py, which puts its parts together."""
