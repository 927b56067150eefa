"""The kernels that find the pairs whose correlation changes. Start at `change`."""
