"""The one place that knows slot names, validates input and writes results."""
