"""Exercises and handouts."""
