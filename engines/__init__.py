"""The networks, their weights, and the way from a stored model to one that runs."""
