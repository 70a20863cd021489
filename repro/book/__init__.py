"""Build the book, and hand its sources to others."""
