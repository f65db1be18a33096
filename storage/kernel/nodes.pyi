def is_sound(page: bytes, number: int, is_leaf: bool, pages: int, flags: int, ordered: bool) -> bool:
    """Whether all that it points to lies within it, or within a file of so many pages.

    `flags` are those of a leaf's nodes whose value is in the page. `ordered` keys ascend as bytes.
    """
