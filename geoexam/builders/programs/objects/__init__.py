"""The tasks about labelled objects: their families, and how views are found for them."""
