"""What SET and SHOW reach."""
