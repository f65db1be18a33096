"""Scalar expressions: their nodes, functions and evaluation."""
