from ._build_graph import build_graph as build_graph
