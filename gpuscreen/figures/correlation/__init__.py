"""Figures of correlation screens."""
