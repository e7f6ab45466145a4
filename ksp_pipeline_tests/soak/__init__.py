"""The whole system under seeded faults, on real Postgres. docs/simulation.md describes it."""


class Violation(Exception):
    """An invariant does not hold."""

    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")


def require(holds, invariant, detail):
    if not holds:
        raise Violation(invariant, detail)
