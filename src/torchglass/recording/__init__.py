"""Recording: joins what `dynamo` sees, what `decompiler` makes of it, and `dump`."""
