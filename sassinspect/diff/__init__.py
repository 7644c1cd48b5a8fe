"""What changed between two builds or profiles."""
