"""Blocks, edges, loops and calls."""
