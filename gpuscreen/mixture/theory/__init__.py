"""Closed forms that need no data: phase boundaries, and plans for replicates."""
