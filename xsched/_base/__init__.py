"""What every other part uses: errors, paths, units, terminal output and the C library."""
