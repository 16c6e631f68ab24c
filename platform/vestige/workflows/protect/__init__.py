"""`vestige protect`: from an agent that leaks to one that can be shipped, with the audit to show for it."""
