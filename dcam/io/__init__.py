"""Files, downloads, locks, progress and devices: what any program needs."""
