"""Membership attacks, their statistics and the report. Arrays in, arrays out: nothing here trains or runs an agent."""
