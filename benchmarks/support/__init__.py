"""What the sections measure on and against: a sandbox, an API in memory, and the do-nothing extender."""
