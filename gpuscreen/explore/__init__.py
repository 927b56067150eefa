"""Questions to ask of results once they are there."""
