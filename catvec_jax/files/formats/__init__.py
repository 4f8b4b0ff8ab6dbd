"""One reader for each kind of file. `tables.read_tables` chooses among them."""
