"""From limits on episodes to penalties on steps, and the multipliers that weigh them."""
