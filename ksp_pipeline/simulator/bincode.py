"""A transaction error, from its JSON form to the bincode that Yellowstone sends."""

import struct
from typing import Any

_TRANSACTION_ERRORS = """
    AccountInUse AccountLoadedTwice AccountNotFound ProgramAccountNotFound
    InsufficientFundsForFee InvalidAccountForFee AlreadyProcessed BlockhashNotFound
    InstructionError CallChainTooDeep MissingSignatureForFee InvalidAccountIndex
    SignatureFailure InvalidProgramForExecution SanitizeFailure ClusterMaintenance
    AccountBorrowOutstanding WouldExceedMaxBlockCostLimit UnsupportedVersion
    InvalidWritableAccount WouldExceedMaxAccountCostLimit WouldExceedAccountDataBlockLimit
    TooManyAccountLocks AddressLookupTableNotFound InvalidAddressLookupTableOwner
    InvalidAddressLookupTableData InvalidAddressLookupTableIndex InvalidRentPayingAccount
    WouldExceedMaxVoteCostLimit WouldExceedAccountDataTotalLimit DuplicateInstruction
    InsufficientFundsForRent MaxLoadedAccountsDataSizeExceeded
    InvalidLoadedAccountsDataSizeLimit ResanitizationNeeded
    ProgramExecutionTemporarilyRestricted UnbalancedTransaction ProgramCacheHitMaxLimit
    CommitCancelled
"""
_INSTRUCTION_ERRORS = """
    GenericError InvalidArgument InvalidInstructionData InvalidAccountData AccountDataTooSmall
    InsufficientFunds IncorrectProgramId MissingRequiredSignature AccountAlreadyInitialized
    UninitializedAccount UnbalancedInstruction ModifiedProgramId ExternalAccountLamportSpend
    ExternalAccountDataModified ReadonlyLamportChange ReadonlyDataModified DuplicateAccountIndex
    ExecutableModified RentEpochModified NotEnoughAccountKeys AccountDataSizeChanged
    AccountNotExecutable AccountBorrowFailed AccountBorrowOutstanding DuplicateAccountOutOfSync
    Custom InvalidError ExecutableDataModified ExecutableLamportChange
    ExecutableAccountNotRentExempt UnsupportedProgramId CallDepth MissingAccount
    ReentrancyNotAllowed MaxSeedLengthExceeded InvalidSeeds InvalidRealloc
    ComputationalBudgetExceeded PrivilegeEscalation ProgramEnvironmentSetupFailure
    ProgramFailedToComplete ProgramFailedToCompile Immutable IncorrectAuthority BorshIoError
    AccountNotRentExempt InvalidAccountOwner ArithmeticOverflow UnsupportedSysvar IllegalOwner
    MaxAccountsDataAllocationsExceeded MaxAccountsExceeded MaxInstructionTraceLengthExceeded
    BuiltinProgramsMustConsumeComputeUnits
"""
TRANSACTION_ERRORS = _TRANSACTION_ERRORS.split()
INSTRUCTION_ERRORS = _INSTRUCTION_ERRORS.split()
#: The number of any other name, so that a test can invent a variant of the future.
UNKNOWN_VARIANT = 999


def encode_error(error: Any, names: list[str] = TRANSACTION_ERRORS) -> bytes:
    [(name, payload)] = error.items() if isinstance(error, dict) else [(error, None)]
    tag = struct.pack("<I", names.index(name) if name in names else UNKNOWN_VARIANT)
    match payload:
        case [index, cause]:
            return tag + bytes([index]) + encode_error(cause, INSTRUCTION_ERRORS)
        case int() if name == "Custom":
            return tag + struct.pack("<I", payload)
        case int(index) | {"account_index": index}:
            return tag + bytes([index])
        case str():
            return tag + struct.pack("<Q", len(payload.encode())) + payload.encode()
    return tag
