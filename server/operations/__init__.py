"""What an operator relies on: limits on disk and memory, backups, checks, logs and counts."""
