"""The networks that label cells, and their training."""
