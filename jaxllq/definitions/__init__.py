"""Families, links, kernels and the polynomial basis. Nothing here solves anything."""
