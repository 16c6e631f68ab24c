"""A run's folder, with its report, figures and tables. All of them are made from results.json alone."""
