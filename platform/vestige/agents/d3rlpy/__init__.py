"""d3rlpy's offline agents."""
