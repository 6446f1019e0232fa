"""A recipe takes a network and a job, and yields its training stages in order."""
