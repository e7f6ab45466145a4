"""The Yellowstone service, over plain gRPC."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import grpc
import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from ksp_pipeline.raw.yellowstone import geyser_pb2 as pb
from ksp_pipeline.simulator.faults import Drop, GrpcError
from ksp_pipeline.simulator.geyser import GeyserSession, replay_floor
from ksp_pipeline.simulator.listener import HOST
from ksp_pipeline.simulator.node import TICK, Node, Request

MAX_CALLS = 64
VERSION = orjson.dumps(
    {
        "version": {"package": "ksp-simulator", "version": "15.1.2", "proto": "12.6.0"},
        "extra": {"hostname": "simulator"},
    }
).decode()

UNARY_METHODS: dict[str, tuple[type[Message], Callable[[Node, Any], Message]]] = {
    "GetSlot": (pb.GetSlotRequest, lambda node, _: pb.GetSlotResponse(slot=node.tip)),
    "GetVersion": (pb.GetVersionRequest, lambda *_: pb.GetVersionResponse(version=VERSION)),
    "Ping": (pb.PingRequest, lambda _, request: pb.PongResponse(count=request.count)),
    "SubscribeReplayInfo": (
        pb.SubscribeReplayInfoRequest,
        lambda node, _: pb.SubscribeReplayInfoResponse(
            first_available=replay_floor(node) if node.replay_window else None
        ),
    ),
}


def _headers(context: grpc.ServicerContext) -> dict[str, str]:
    return {name: str(value) for name, value in context.invocation_metadata()}


def _end(context: grpc.ServicerContext, error: GrpcError | None = None) -> None:
    error = error or GrpcError("UNAVAILABLE", "connection reset")
    context.abort(grpc.StatusCode[error.status], error.message)


class GrpcServer:
    def __init__(self, node: Node, port: int) -> None:
        self._node = node
        self._port = port
        self._threads = ThreadPoolExecutor(MAX_CALLS)
        self._server = self._start()

    def cut(self) -> None:
        # gRPC has no way to break a connection but to stop. The two servers share the port.
        old, self._server = self._server, self._start()
        old.stop(None).wait()

    def stop(self) -> None:
        self._server.stop(None).wait()
        self._threads.shutdown()

    def _start(self) -> grpc.Server:
        handlers: dict[str, Any] = {
            name: grpc.unary_unary_rpc_method_handler(partial(self._unary, name), kind.FromString)
            for name, (kind, _) in UNARY_METHODS.items()
        }
        handlers["Subscribe"] = grpc.stream_stream_rpc_method_handler(
            self._subscribe, pb.SubscribeRequest.FromString
        )
        service = grpc.method_handlers_generic_handler("geyser.Geyser", handlers)
        # Yellowstone takes HTTP/2 keep-alive pings at any rate; by default gRPC would hang up.
        server = grpc.server(self._threads, [service], options=[("grpc.http2.max_ping_strikes", 0)])
        server.add_insecure_port(f"{HOST}:{self._port}")
        server.start()
        return server

    def _log(self, method: str, request: Message, headers: dict[str, str]) -> None:
        params = MessageToDict(request, preserving_proto_field_name=True)
        self._node.requests.append(Request(method, params, headers))

    def _admit(self, method: str, context: grpc.ServicerContext) -> None:
        if not self._node.authorizes(_headers(context)):
            _end(context, GrpcError("UNAUTHENTICATED", "No valid auth token"))
        fault, holding = self._node.fault("grpc", method)
        while holding() and context.is_active():
            time.sleep(TICK)
        if isinstance(fault, GrpcError | Drop):
            _end(context, fault if isinstance(fault, GrpcError) else None)

    def _unary(self, method: str, request: Message, context: grpc.ServicerContext) -> bytes:
        self._log(method, request, _headers(context))
        self._admit(method, context)
        return UNARY_METHODS[method][1](self._node, request).SerializeToString()

    def _subscribe(
        self, requests: Iterator[pb.SubscribeRequest], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        headers = _headers(context)
        self._node.requests.append(Request("grpc", None, headers))
        self._admit("Subscribe", context)
        session = GeyserSession(self._node)

        def read_requests() -> None:
            with suppress(grpc.RpcError):
                for request in requests:
                    self._log("Subscribe", request, headers)
                    session.inbox.put(request)

        threading.Thread(target=read_requests, daemon=True).start()
        try:
            while context.is_active():
                yield from session.step()
        except GrpcError as error:
            _end(context, error)
        except ConnectionResetError:
            _end(context)
        finally:
            self._node.subscriptions.discard(session)
