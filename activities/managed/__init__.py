"""What the Managed Agents protocol needs on a worker too."""
