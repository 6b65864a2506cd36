"""A project's Git repository: cloning it, and writing commits without trusting what is in a workspace."""
