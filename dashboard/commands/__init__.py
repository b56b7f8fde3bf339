"""Commands for the server's own shell, with the settings and database of `upgate serve`.

Each imports models only once it has started Django, so that `--help` needs neither.
"""
