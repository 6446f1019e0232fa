"""Stands in for pycuda, which cannot be installed without a CUDA driver. A real one is used where there is one."""
