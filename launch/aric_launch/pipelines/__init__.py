"""Work that spans packages."""
