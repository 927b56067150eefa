"""Test statistics, their null distributions and selection rules, on plain arrays."""
