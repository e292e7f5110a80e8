"""From expression to fractions that the rest of the model reads like those of cell types."""
