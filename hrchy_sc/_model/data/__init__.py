"""The data that a fit sees: cells, their neighbourhoods, and the tiles that are drawn for training."""
