"""rocprof: its counters and its command line."""
