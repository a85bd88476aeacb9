"""HTCondor config text, each release's defaults, and the Policy that holds them."""
