"""The compiled replay and its ledger: arrays in, arrays out."""
