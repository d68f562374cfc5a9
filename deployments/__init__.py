"""Settings of the scheduled datasets."""
