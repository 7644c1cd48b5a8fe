"""What the shapes of a layer say of its work."""
