"""Images, video, speech and films."""
