"""Turn an agent and a set of records into signals. Nothing here knows which records are members."""
