"""Sentinel-2 and Landsat products as people download them."""
