"""One module per command, named after it, with a function `command` and the help `PANEL` it is listed in.

`callisto --help` imports them all, so each imports services and renderers inside its function.
"""
