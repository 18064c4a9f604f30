"""Methods: each one's settings, and how it takes a training step."""
