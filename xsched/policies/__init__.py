"""The built-in policies, one to a file. They use nothing that a stranger's policy cannot."""
