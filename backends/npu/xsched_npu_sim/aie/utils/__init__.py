"""What host scripts and traced designs use."""
