"""Running Python tests, with pytest or unittest."""
