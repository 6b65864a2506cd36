"""What agents may reach, and with which credentials. Web tools and sandboxes keep to the same rules."""
