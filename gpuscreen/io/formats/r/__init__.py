"""R's .rds and .RData files. Nothing in them is evaluated, and R is not needed."""
