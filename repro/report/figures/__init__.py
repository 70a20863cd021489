"""Figures, drawn with seaborn. Each carries its caption and its alt text."""
