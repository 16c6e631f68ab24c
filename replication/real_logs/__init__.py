"""Three public logs of real people, each built from its source's own files. No data is kept in this repository."""
