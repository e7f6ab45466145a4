import httpx

FULL = {"encoding": "base64", "maxSupportedTransactionVersion": 1}


def request(method, *params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def post(url, method, *params, **options):
    # Plain HTTP needs no certificate store, which is slow to load.
    return httpx.post(url, json=request(method, *params), trust_env=False, verify=False, **options)


def result(provider, method, *params):
    return post(provider.url, method, *params).json()["result"]


def error_code(provider, method, *params):
    return post(provider.url, method, *params).json()["error"]["code"]
