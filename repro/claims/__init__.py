"""Claims as data, and the rules that give each a verdict from the records."""
