"""The one exception that Dragoman raises for a fault that the user can mend."""


class DragomanError(Exception):
    """Says what happened, where, and what to do next. The command line prints it without a traceback."""
