"""What runs in a child process, beside a user's code."""
