"""Sets of pairs of variables: scanning them, with or without missing values."""
