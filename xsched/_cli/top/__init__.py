"""The parts of `xsched top`: what it knows, how that is drawn, and its keyboard."""
