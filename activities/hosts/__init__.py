"""Several hosts: noticing that one is lost, and moving its projects to another when work needs them."""
