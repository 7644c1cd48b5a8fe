"""Nsight Compute: the chips that it knows, its counters and its command line."""
