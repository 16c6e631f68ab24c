"""Each command, as a composition of records, trainers, probes, attacks and verdicts."""
