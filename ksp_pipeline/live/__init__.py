"""The long-lived worker that follows the chain. `worker.run_worker` is the way in."""
