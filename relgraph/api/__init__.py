"""What the commands and the public Python names do. The only code that joins pipeline and training."""
