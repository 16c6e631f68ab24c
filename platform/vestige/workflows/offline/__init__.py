"""A study of what offline agents reveal about the owners of a log, with a defence or without."""
