"""The database as SQL that makes it again: the rows of `tidewell.dump`."""
