"""The archive in Postgres. All SQL lives here, behind `facade.Store`."""
