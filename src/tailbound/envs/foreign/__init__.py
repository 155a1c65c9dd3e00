"""A simulator in another Python. Its instances are there, and every check of them is here."""
