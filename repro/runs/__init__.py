"""The store, the planner and the runner: the only code that reads or writes records."""
