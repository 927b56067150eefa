"""Steps that correlation and mixture screens share, between reading and screening."""
