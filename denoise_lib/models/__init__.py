"""Networks and filters, and the files that hold their weights."""
