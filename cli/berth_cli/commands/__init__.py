"""One module per command. Each has a function `command`, which `main` loads when it is named."""
