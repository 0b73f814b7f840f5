import pytest

from facesieve.kernels.workers import Workers


@pytest.mark.parametrize(("count", "least"), [(0, 1), (1, 1), (7, 1), (1000, 1), (1000, 300)])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_shares_cover_every_item_once_and_in_order(threads, count, least):
    with Workers(threads) as workers:
        shares = workers.divide(range, count, least)
    assert [item for share in shares for item in share] == list(range(count))
    assert min(map(len, shares)) >= min(least, count)


@pytest.mark.parametrize("failing", [0, 1, 31])
def test_an_error_in_any_share_reaches_the_caller(failing):
    with Workers(2) as workers, pytest.raises(ZeroDivisionError):
        workers.divide(lambda start, _stop: 1 / (start - failing), 32)
