"""Turns a config into a plan of steps, and runs them."""
