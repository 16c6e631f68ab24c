"""An agent's history: its ledger, what the store knows of it, and the purging of all that derives from a person."""
