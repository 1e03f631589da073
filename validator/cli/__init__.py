"""The programs `t4node` and `t4noded`: their arguments, their output and their exit statuses.

Each command is a module that loads the rest of the project only when it runs. None judges a block itself.
"""
