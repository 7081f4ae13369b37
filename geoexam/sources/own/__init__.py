"""A user's own imagery and labels."""
