"""One module per hand-written command, named after it, with a function `command` and its help `PANEL`.

`callisto --help` imports them all, so each imports services and renderers inside its function.
"""
