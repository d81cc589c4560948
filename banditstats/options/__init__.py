"""The options of every command, each declared once.

A declaration gives the flag, the help text, the key and type in a study file, and the form in a report's
reproducing command. The declarations import no numerical library, so that `--help` starts quickly.
"""
