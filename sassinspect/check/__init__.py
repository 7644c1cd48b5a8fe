"""Holds kernels to a user's rules."""
