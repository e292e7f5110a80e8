"""What a fit stores, and reading it back."""
