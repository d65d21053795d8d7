"""The weak form of a field's equations on a grid."""
