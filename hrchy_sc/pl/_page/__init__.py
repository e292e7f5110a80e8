"""The interactive map: its data, its script and its page."""
