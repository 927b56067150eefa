"""What the routes take from a request: its parameters, its body and the job that it names."""
