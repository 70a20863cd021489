"""The mathematics of the approximate posteriors, on plain tensors and modules."""
