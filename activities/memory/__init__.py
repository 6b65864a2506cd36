"""Drawing summaries and lessons from runs, and offering agents what their project remembers."""
