"""`xsched enable`: a lasting copy of the shims, named in start-up files."""
