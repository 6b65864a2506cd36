"""Knowledge: reading sources, embedding them, and searching them."""
