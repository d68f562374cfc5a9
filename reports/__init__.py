"""Charts, pages and exports."""
