"""Equations whose form the user gives."""
