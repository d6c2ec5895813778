"""What the programming API lowers to: a design, and the instructions of its sequence."""
