"""Neighbours, outlines and distances: arrays in, arrays out."""
