"""The server's side of its child processes. Their own side is in `compute`."""
