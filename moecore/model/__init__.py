"""From a file on disk to a Layout."""
