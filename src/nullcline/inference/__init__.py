"""Objectives, optimisers, searches and the posterior."""
