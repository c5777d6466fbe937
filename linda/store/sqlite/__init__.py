"""The store on SQLite, which is also the format of a backup."""
