"""One writer for each kind of file. `writing.write_tables` chooses among them."""
