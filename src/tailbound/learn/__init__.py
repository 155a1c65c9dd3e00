"""Small pure parts that methods are composed of."""
