"""From the user's object and options to checked arrays."""
