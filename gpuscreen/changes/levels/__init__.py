"""The three levels of a differential screen, and the permutations that they share."""
