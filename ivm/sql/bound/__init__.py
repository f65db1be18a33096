"""Bound statements: names resolved, types checked, plans not yet optimised."""
