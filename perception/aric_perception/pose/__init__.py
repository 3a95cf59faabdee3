"""Finding known objects in one RGB-D frame."""
