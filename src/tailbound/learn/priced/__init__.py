"""The parts of tail-sac, whose networks see a price and a budget for each constraint."""
