"""Documents to triples: entity recognisers, the extraction loop and the output formats."""
