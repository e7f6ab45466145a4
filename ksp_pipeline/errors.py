"""The errors that KSP raises on purpose. One that only a single module raises extends them there.

    KspError
    ├── UsageError            bad arguments or settings; the command exits with 2
    ├── BadData               bytes that are not what the protocol promises
    │   ├── TooDeep           nested past the limit
    │   └── Unconvertible     sound, but only HTTP can give it faithfully
    ├── EndpointError         an endpoint or a stream did not deliver
    │   └── WrongNetwork
    ├── NotFound              nothing stored under that signature, slot or hash
    ├── DecisionRefused       an operator's action cannot be applied
    └── StoreError
        ├── StoreUnavailable  worth retrying
        └── CorruptSegment

Messages are written by KSP and are safe to show and to store: they never hold a URL, a token or a
provider's own text. Raise with `from None` where the cause might.
"""


class KspError(Exception):
    pass


class UsageError(KspError):
    pass


class BadData(KspError):
    pass


class TooDeep(BadData):
    pass


class Unconvertible(BadData):
    pass


class EndpointError(KspError):
    """`code` is a static name, such as `unreachable` or `rpc_-32007`, for programs to branch on."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class WrongNetwork(EndpointError):
    def __init__(self, message: str, code: str = "wrong_network") -> None:
        super().__init__(message, code)


class NotFound(KspError):
    pass


class DecisionRefused(KspError):
    pass


class StoreError(KspError):
    pass


class StoreUnavailable(StoreError):
    pass


class CorruptSegment(StoreError):
    pass
