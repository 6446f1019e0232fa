"""What surrounds the runtime: training, evaluation, benchmarks, virtual cameras and diagnosis."""
