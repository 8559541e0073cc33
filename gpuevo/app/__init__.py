"""What people call: estimators, plots and the command line."""
