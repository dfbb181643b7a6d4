"""The B-spline kernels of SplineCNN."""
