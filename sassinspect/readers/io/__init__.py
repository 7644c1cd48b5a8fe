"""Gets an input's bytes, and takes them apart with checks."""
