"""Batches of rows: as columns with weights, as a trace's bytes, cut by size, and piled up."""
