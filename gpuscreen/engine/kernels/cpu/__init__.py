"""The fused CPU kernels: whole-number products, tested in registers. Start at `choice`."""
