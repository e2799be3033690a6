"""Hides the package of this name from the tests' processes.

jsonschema, and so nbformat, imports it if it can. That builds dozens of parsers for IRIs, which no notebook's schema
uses, and takes most of the start-up time of every command. test_install.py runs with the real one.
"""

raise ImportError("hidden from the tests")
