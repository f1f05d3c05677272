"""Writes the patch that mends the readers of what a change renames.

`mend` is the entry point. `renames` finds what is renamed. `tables` and `columns` propose edits to the
readers' text, and `readers` proves each by binding it. `formats` has the edits that one kind of file needs.
The head with the patch is then analysed again, and `left` lists what remains.
"""
