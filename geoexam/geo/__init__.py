"""Ground and pixels: projections, bands, indices and how they are shown."""
