"""From masked views of one object to its surfels and its mesh."""
