"""Dataset readers, parser adapters and the Beam job."""
