"""The removal of maps from an agent that plays them."""
