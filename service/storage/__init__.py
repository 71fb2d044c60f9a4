"""The database and the data folder: what every stored resource stands on."""
