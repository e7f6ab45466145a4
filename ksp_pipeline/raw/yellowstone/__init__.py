"""Yellowstone's protobuf messages, and their conversion to what JSON-RPC prints.

After editing a .proto file, regenerate the `_pb2` modules from the repository's root:

    python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. ksp_pipeline/raw/yellowstone/*.proto
"""
