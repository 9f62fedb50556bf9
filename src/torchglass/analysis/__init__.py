"""One model of the program's source: what names mean, where a value goes, and what code may do.

It reads syntax, and takes what a name refers to from the record's facts where there are any. It never goes by how a
variable is spelled.
"""


class NotApplicable(Exception):
    """An edit cannot be made, or cannot be shown to keep the results. The message says why."""
