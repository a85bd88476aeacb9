"""What HTCondor does to one job or one machine, stated once as syntax trees."""
