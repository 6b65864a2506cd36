"""The tools that agents call, and the activity that runs them."""
