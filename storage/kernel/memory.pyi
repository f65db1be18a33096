def release_freed_memory() -> None:
    """Hands the system back what was kept for the next batch. For idle times."""

def used() -> int:
    """The process's resident bytes that no file backs. Only Linux tells; elsewhere it is 0."""

def mapped() -> int:
    """Likewise those that files back, which include the program's code."""
