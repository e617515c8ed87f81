"""Estimators at a given bandwidth, and the choice of one."""
