"""One file per publisher: its addresses, and bytes to observations."""
