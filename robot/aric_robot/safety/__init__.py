"""What every motion passes through."""
