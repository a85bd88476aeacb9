"""What a policy makes of the two tables, with no clock."""
