"""Talking to models: slots, capabilities, wire formats, and the activities that use them."""
