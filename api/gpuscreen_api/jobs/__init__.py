"""A job from its admission, through the queue, to its end."""
