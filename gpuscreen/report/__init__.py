"""Results in words and documents: the methods text, HTML reports, notebooks and JSON."""
