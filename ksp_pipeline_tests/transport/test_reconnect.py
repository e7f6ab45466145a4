import math

import pytest

from ksp_pipeline.errors import UsageError
from ksp_pipeline.transport.reconnect import Backoff, ReconnectPolicy


def test_delays_grow_to_the_cap_until_the_budget_is_spent():
    backoff = Backoff(ReconnectPolicy(1, 5, 2, max_attempts=5, jitter=0))
    assert [backoff.failed() for _ in range(7)] == [1, 2, 4, 5, 5, None, None]


def test_only_a_stable_connection_resets_the_count():
    now = 0
    policy = ReconnectPolicy(1, 60, 2, reset_after_stable_duration=10, jitter=0)
    backoff = Backoff(policy, lambda: now)
    assert backoff.failed() == 1
    backoff.succeeded()
    now += 9
    assert backoff.failed() == 2
    now += 100
    assert backoff.failed() == 4
    for _ in range(2):
        backoff.succeeded()
        now += 5
    assert (backoff.failed(), backoff.attempts) == (1, 1)


def test_jitter_spreads_delays_below_the_cap_however_long_the_outage():
    backoff = Backoff(ReconnectPolicy(8, 8, 10, jitter=0.25))
    delays = {backoff.failed() for _ in range(2000)}
    assert len(delays) > 1000 and 6 <= min(delays) <= max(delays) <= 8


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("initial_delay", 0),
        ("initial_delay", math.nan),
        ("max_delay", 0.1),
        ("max_delay", math.inf),
        ("backoff_multiplier", 0.5),
        ("max_attempts", -1),
        ("reset_after_stable_duration", -1),
        ("jitter", 1.5),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(UsageError, match=f"^{name}"):
        ReconnectPolicy(**{name: value})
