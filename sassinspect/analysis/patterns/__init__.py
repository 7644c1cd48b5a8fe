"""What code does: its arithmetic, its matrix loop and its stalls."""
