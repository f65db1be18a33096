def release_freed_memory() -> None:
    """Hands the system back what was kept for the next batch. For idle times."""
