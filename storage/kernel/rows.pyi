from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

class Rows:
    """Immutable. Each row is some bytes, of which the first `key_size` are its key, and a weight."""

    consolidated: bool  # Sorted, each row once, no weight zero.
    @staticmethod
    def of(items: Iterable[tuple[bytes, int, int]]) -> Rows:
        """From (bytes, key size, weight)."""
    @staticmethod
    def concat(parts: Sequence[Rows]) -> Rows: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> tuple[bytes, int, int]: ...
    @property
    def size(self) -> int: ...
    @property
    def sizes(self) -> NDArray[np.int64]: ...
    @property
    def weights(self) -> NDArray[np.int64]: ...
    def with_weights(self, weights: NDArray[np.int64]) -> Rows:
        """Drops the rows whose new weight is zero."""
    def negated(self) -> Rows: ...
    def signed(self, sign: int) -> Rows:
        """The rows whose weight has this sign."""
    def take(self, indices: NDArray[np.int64]) -> Rows: ...
    def slice(self, start: int, stop: int) -> Rows: ...
    def consolidate(self) -> Rows: ...
    def group(self) -> tuple[Rows, NDArray[np.int64], NDArray[np.int64]]:
        """The distinct keys in order, each row's place among them, and each key's first row."""
    def keys(self) -> Rows:
        """The distinct keys in order, as rows of weight 1."""
    def detached(self) -> Rows:
        """The same rows. A few that would keep a large batch alive, as its keys do, are copied out of it."""
    def under(self, key: bytes) -> Rows:
        """Each row, whole, after this key."""
    def after_key(self) -> Rows:
        """The inverse of `under`, except that all of each row becomes its key."""
