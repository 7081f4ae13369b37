"""Tasks whose questions are programs over the pixels of Sentinel-2, Landsat or finer imagery."""
