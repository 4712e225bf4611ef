"""A Flower App whose boards train with the hone command."""
