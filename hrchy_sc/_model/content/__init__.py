"""What a structure is made of, and how likely that makes each cell."""
