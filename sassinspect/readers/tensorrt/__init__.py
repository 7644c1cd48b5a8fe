"""TensorRT's engines."""
