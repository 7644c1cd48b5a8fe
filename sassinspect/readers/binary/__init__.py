"""Finds the device code in fatbins, libraries and archives."""
