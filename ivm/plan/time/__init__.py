"""Event time in plans: window shapes, what watermarks promise, and the rewrites that rely on that."""
