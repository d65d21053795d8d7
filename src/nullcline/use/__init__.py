"""What is done with a finished fit. The Fit, the plots and the report all call these."""
