"""The parts of `explain`: a job tried on empty slots, and each step of its way put into words."""
