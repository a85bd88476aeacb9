"""What the schedd does to a job, on its way into the queue and while it is there."""
