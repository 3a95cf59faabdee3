"""Task presets and cell files."""
