"""The local objective and its solution, for any family and kernel."""
