"""Templates: their schema, how they are read, and how they resolve into teams."""
