"""Runs beside a framework, under any Python from 3.9 that has NumPy. Imports nothing from the controller."""
