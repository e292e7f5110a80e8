"""What the static maps share: the view of a sample, the two ways of drawing it, and the grid of panels."""
