"""Imagery and labels in, mosaics of pixels and label snapshots out."""
