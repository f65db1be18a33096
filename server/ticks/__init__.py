"""A tick, what it stores beside the commits, and the work that keeps pace with it."""
