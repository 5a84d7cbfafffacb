"""Running the notebooks, keeping their results, and rendering them as a site."""
