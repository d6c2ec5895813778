"""The server: a socket loop (loop, requests) around a scheduler (scheduler, table)."""
