"""One module for each format, with its reader and its writer, and the parts that they share."""
