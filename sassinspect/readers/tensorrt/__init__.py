"""TensorRT's engines, and the JSON that its inspector and its profiler write."""
