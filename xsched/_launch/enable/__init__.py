"""`xsched enable`: lasting copies of the shims (copies), named in start-up files (startup)."""
