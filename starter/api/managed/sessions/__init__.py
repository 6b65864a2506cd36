"""Sessions: runs that are conversations, as the Managed Agents protocol shows them."""
