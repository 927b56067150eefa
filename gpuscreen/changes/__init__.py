"""The differential screen: which correlations change between two groups. Start at `screen`."""
