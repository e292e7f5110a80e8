"""The search for structures and for the tree above them."""
