"""The virtual cell, a stand-in for the lab that runs in its own process."""
