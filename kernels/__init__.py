"""Preprocessing: the CUDA kernels, their launcher, and their twin in Python."""
