"""The one way from a request to a graded fit."""
