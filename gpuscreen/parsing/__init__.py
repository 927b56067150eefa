"""How people write numbers and missing values, in a file or in a sample sheet."""
