"""The Desk on a real socket, in a thread of this process."""

import threading
from contextlib import contextmanager

import httpx

from ksp_pipeline.desk.app import make_app
from ksp_pipeline.desk.server import listen, make_server, url_of

WHOLE = {"encoding": "base64", "maxSupportedTransactionVersion": 1}


class Desk(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=120, trust_env=False)
        self.root = url
        self.url = f"{url}/rpc"

    def call(self, method, *params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.post("/rpc", json=call).raise_for_status().json()

    def result(self, method, *params):
        reply = self.call(method, *params)
        assert "error" not in reply, reply
        return reply["result"]

    def code(self, method, *params):
        return self.call(method, *params)["error"]["code"]


@contextmanager
def serving(store, token="", max_lag_seconds=120):
    with listen("127.0.0.1", 0, token) as listener, Desk(url_of(listener)) as desk:
        server = make_server(make_app(store, token, max_lag_seconds))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield desk
        finally:
            desk.close()
            server.should_exit = True
            thread.join()
