"""The protocol's byte loops, compiled."""
