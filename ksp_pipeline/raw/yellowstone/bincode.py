"""A transaction's error, from bincode to what JSON-RPC prints.

A variant is its little-endian u32 position in a list below, then its payload if it has one.
"""

import io
from collections.abc import Callable
from typing import Any

from ksp_pipeline.errors import BadData, Unconvertible

TRANSACTION_ERRORS = (
    "AccountInUse",  # 0
    "AccountLoadedTwice",
    "AccountNotFound",
    "ProgramAccountNotFound",
    "InsufficientFundsForFee",
    "InvalidAccountForFee",
    "AlreadyProcessed",
    "BlockhashNotFound",
    "InstructionError",
    "CallChainTooDeep",
    "MissingSignatureForFee",  # 10
    "InvalidAccountIndex",
    "SignatureFailure",
    "InvalidProgramForExecution",
    "SanitizeFailure",
    "ClusterMaintenance",
    "AccountBorrowOutstanding",
    "WouldExceedMaxBlockCostLimit",
    "UnsupportedVersion",
    "InvalidWritableAccount",
    "WouldExceedMaxAccountCostLimit",  # 20
    "WouldExceedAccountDataBlockLimit",
    "TooManyAccountLocks",
    "AddressLookupTableNotFound",
    "InvalidAddressLookupTableOwner",
    "InvalidAddressLookupTableData",
    "InvalidAddressLookupTableIndex",
    "InvalidRentPayingAccount",
    "WouldExceedMaxVoteCostLimit",
    "WouldExceedAccountDataTotalLimit",
    "DuplicateInstruction",  # 30
    "InsufficientFundsForRent",
    "MaxLoadedAccountsDataSizeExceeded",
    "InvalidLoadedAccountsDataSizeLimit",
    "ResanitizationNeeded",
    "ProgramExecutionTemporarilyRestricted",
    "UnbalancedTransaction",
    "ProgramCacheHitMaxLimit",
    "CommitCancelled",
)

INSTRUCTION_ERRORS = (
    "GenericError",  # 0
    "InvalidArgument",
    "InvalidInstructionData",
    "InvalidAccountData",
    "AccountDataTooSmall",
    "InsufficientFunds",
    "IncorrectProgramId",
    "MissingRequiredSignature",
    "AccountAlreadyInitialized",
    "UninitializedAccount",
    "UnbalancedInstruction",  # 10
    "ModifiedProgramId",
    "ExternalAccountLamportSpend",
    "ExternalAccountDataModified",
    "ReadonlyLamportChange",
    "ReadonlyDataModified",
    "DuplicateAccountIndex",
    "ExecutableModified",
    "RentEpochModified",
    "NotEnoughAccountKeys",
    "AccountDataSizeChanged",  # 20
    "AccountNotExecutable",
    "AccountBorrowFailed",
    "AccountBorrowOutstanding",
    "DuplicateAccountOutOfSync",
    "Custom",
    "InvalidError",
    "ExecutableDataModified",
    "ExecutableLamportChange",
    "ExecutableAccountNotRentExempt",
    "UnsupportedProgramId",  # 30
    "CallDepth",
    "MissingAccount",
    "ReentrancyNotAllowed",
    "MaxSeedLengthExceeded",
    "InvalidSeeds",
    "InvalidRealloc",
    "ComputationalBudgetExceeded",
    "PrivilegeEscalation",
    "ProgramEnvironmentSetupFailure",
    "ProgramFailedToComplete",  # 40
    "ProgramFailedToCompile",
    "Immutable",
    "IncorrectAuthority",
    "BorshIoError",
    "AccountNotRentExempt",
    "InvalidAccountOwner",
    "ArithmeticOverflow",
    "UnsupportedSysvar",
    "IllegalOwner",
    "MaxAccountsDataAllocationsExceeded",  # 50
    "MaxAccountsExceeded",
    "MaxInstructionTraceLengthExceeded",
    "BuiltinProgramsMustConsumeComputeUnits",
)


def transaction_error(data: bytes) -> Any:
    reader = io.BytesIO(data)
    error = _variant(reader, TRANSACTION_ERRORS)
    if reader.read(1):
        raise Unconvertible("a transaction error has a payload that KSP does not know")
    return error


def _variant(reader: io.BytesIO, names: tuple[str, ...]) -> Any:
    number = _integer(reader, 4)
    if number >= len(names):
        raise Unconvertible(f"error variant {number} is newer than KSP")
    name = names[number]
    payload = _PAYLOADS[name](reader) if name in _PAYLOADS else None
    return name if payload is None else {name: payload}


def _take(reader: io.BytesIO, size: int) -> bytes:
    if size > _remaining(reader):
        raise BadData("a transaction error is cut short")
    return reader.read(size)


def _remaining(reader: io.BytesIO) -> int:
    return len(reader.getvalue()) - reader.tell()


def _integer(reader: io.BytesIO, size: int) -> int:
    return int.from_bytes(_take(reader, size), "little")


def _account(reader: io.BytesIO) -> dict[str, int]:
    return {"account_index": _integer(reader, 1)}


def _optional_text(reader: io.BytesIO) -> str | None:
    if not _remaining(reader):
        return None
    try:
        return _take(reader, _integer(reader, 8)).decode()
    except UnicodeDecodeError:
        raise BadData("a transaction error's text is not UTF-8") from None


_PAYLOADS: dict[str, Callable[[io.BytesIO], Any]] = {
    "InstructionError": lambda reader: [_integer(reader, 1), _variant(reader, INSTRUCTION_ERRORS)],
    "DuplicateInstruction": lambda reader: _integer(reader, 1),
    "InsufficientFundsForRent": _account,
    "ProgramExecutionTemporarilyRestricted": _account,
    "Custom": lambda reader: _integer(reader, 4),
    # Nodes built on SDK 3 or later send no text.
    "BorshIoError": _optional_text,
}
