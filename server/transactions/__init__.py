"""Private changes, locks, and what happens when writers meet."""
