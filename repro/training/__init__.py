"""The one training loop, with devices, precision and inference."""
