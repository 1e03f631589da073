"""The commands `t4node` and `t4noded`: arguments in; text, JSON and an exit status out.

Each command has a module of its own, which loads the node's code only when it runs, so that help and
`status` start quickly. No rule or verdict is decided here.
"""
