"""Readers of what Nsight Compute prints: `csv_pages` for `--csv`, and `text_pages` for the rest."""
