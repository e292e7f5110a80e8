"""The models: arrays in, arrays out. `driver.py` runs a fit, and `model.py` is what a fit leaves."""
