"""A source tree to the statements and schemas it defines.

    with Reader(options) as reader:           # one sandbox and one cache for both sides
        change = reader.compare(base_tree, head_tree)
        for id in change.differing:           # the only definitions whose own rendering can differ
            definition = change.head.definitions.get(id)      # None: deleted
            rendering = change.head.render(definition, columns_of)
            children = change.head.readers(definition.target)

`reader.read(tree)` gives one `Codebase`. Reading a tree outlines every definition and renders none.
A model that uses `star` renders differently when its parent's columns do, so render a reached
definition on each side with that side's `columns_of`; equal renderings are computed once.

Nothing is imported here, since each start of the sandbox would pay for it.
"""
