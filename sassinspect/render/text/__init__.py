"""Results as lines for a terminal or a pipe."""
