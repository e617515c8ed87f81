"""The local objective and its solution, for any family and kernel. Start reading at `estimate`."""
