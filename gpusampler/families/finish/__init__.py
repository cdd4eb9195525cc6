"""The finishing-time models: one shifted Gaussian mixture, composed in six ways."""
