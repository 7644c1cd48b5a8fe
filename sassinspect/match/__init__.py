"""What a user asks for: kernels by name, and instructions by class or pattern."""
