"""Process table functions: a user's class, with state and timers for each key."""
