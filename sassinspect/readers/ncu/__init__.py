"""Nsight Compute's reports and logs."""
