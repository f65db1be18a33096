"""The passes of the optimiser. Each takes a plan and a Context, and gives a plan with the same rows."""
