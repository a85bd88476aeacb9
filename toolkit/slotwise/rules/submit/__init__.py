"""What condor_submit makes of a submit file and of the site's defaults."""
