"""The steps of a forecast as plain functions, for flows and the Python interface alike."""
