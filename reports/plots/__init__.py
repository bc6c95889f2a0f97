"""Figures: galleries, curves and the images of the HTML report."""
