"""The fused CPU kernels: integer products, tested in registers. Start at `choice`."""
