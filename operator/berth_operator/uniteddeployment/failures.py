"""The errors that end a pass early, beside `SubsetFailure`."""


class StaleSnapshot(Exception):
    """An object has changed since the plan was made. Nothing is wrong: the pass ends, and its key is requeued."""


class NameTaken(Exception):
    """An object cannot be created, because one that is not this UnitedDeployment's to use has its name."""
