"""What the HTML report works out for itself."""
