"""Estimators that are built on the automatic fit."""
