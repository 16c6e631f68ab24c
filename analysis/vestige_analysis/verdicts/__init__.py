"""The one place where scores meet the true memberships, and become a verdict."""
