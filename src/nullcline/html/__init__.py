"""The report: one page of HTML that loads nothing else."""
