"""Timelines without counters: our own `trace` files, torch.profiler's and Nsight Systems'."""
