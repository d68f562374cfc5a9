"""The command line: parse options, call a flow, print."""
