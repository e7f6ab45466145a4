"""The server's settings."""

import os
import sys
from pathlib import Path

PORT = 5432  # only names the socket

SETTINGS = {
    # The one way in is a socket inside the 0700 data directory.
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "cluster_name": "ksp",
    "max_connections": 200,
    "timezone": "UTC",
    # Durability. On macOS, a plain fsync stops at the drive's cache.
    "fsync": "on",
    "synchronous_commit": "on",
    "full_page_writes": "on",
    "wal_sync_method": "fsync_writethrough" if sys.platform == "darwin" else "fdatasync",
    # Bulk ingest. Each checkpoint makes random index inserts log whole pages again: keep them rare.
    "shared_buffers": "512MB",
    "wal_buffers": "64MB",
    "max_wal_size": "4GB",
    "checkpoint_timeout": "15min",
    "maintenance_work_mem": "256MB",
    # Queries over many thousands of partitions. The lock table is shared: 200 x 1024 entries.
    "max_locks_per_transaction": 1024,
    "jit": "off",
    "work_mem": "16MB",
    "random_page_cost": 1.1,
    # /dev/shm is tiny in containers, and systemd empties it when its user logs out.
    "dynamic_shared_memory_type": "mmap",
    # One log file per weekday, overwritten a week later, with no statements, rows or parameters.
    "logging_collector": "on",
    "log_filename": "%a.log",
    "log_rotation_age": "1d",
    "log_rotation_size": 0,
    "log_truncate_on_rotation": "on",
    "log_checkpoints": "off",
    "log_error_verbosity": "terse",
    "log_min_error_statement": "panic",
    "log_parameter_max_length": 0,
    "log_parameter_max_length_on_error": 0,
}


def configure(data: Path) -> None:
    """Bring postgresql.conf up to date. ALTER SYSTEM writes another file, which prevails."""
    text = "# KSP rewrites this file. Change a setting with ALTER SYSTEM.\n"
    text += "".join(f"{name} = '{value}'\n" for name, value in SETTINGS.items())
    file = data / "postgresql.conf"
    if not file.exists() or file.read_bytes() != text.encode():
        # Made anew, so that root follows no link left by the server's account.
        file.unlink(missing_ok=True)
        with file.open("x") as new:
            os.fchmod(new.fileno(), 0o644)
            new.write(text)
