"""The one exception that users are meant to meet."""


class EdgeError(Exception):
    """A problem that the user can fix. Its message is one sentence that says how."""
