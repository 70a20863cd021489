"""The name under which notebooks import the exercises' checks."""

from repro.course.exercises import check

__all__ = ["check"]
