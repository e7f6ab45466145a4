"""The `ksp` command."""
