"""Reading text too large to split in Python: files in blocks, and a number for each distinct name in them."""
