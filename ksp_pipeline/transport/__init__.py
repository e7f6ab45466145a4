"""HTTP, WebSocket and Yellowstone clients. Nothing here knows the Store."""
