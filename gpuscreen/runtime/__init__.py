"""Memory, storage, threads and compiled kernels, for every other part."""
