"""Where the library meets the outside: data sets and drivers."""
