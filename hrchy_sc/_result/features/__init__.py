"""What is measured in each patient: shares, cell types in structures, contacts and shapes."""
