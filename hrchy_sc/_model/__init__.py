"""The graph network and its training: arrays in, arrays out."""
