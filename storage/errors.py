"""How storage fails."""


class StoreError(Exception):
    """The directory cannot be used, or a write to it failed."""


class DiskFull(StoreError):
    """Nothing was written."""


class Damaged(StoreError):
    """Stored bytes are not those that were written."""


class Expired(StoreError):
    """Only an old snapshot held these rows, and their pages were taken back for a write."""
