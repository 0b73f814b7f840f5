import pytest

from facesieve.kernels.workers import Workers


@pytest.mark.parametrize(("count", "min_items"), [(0, 1), (1, 1), (7, 1), (1000, 1), (1000, 300)])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_chunks_cover_every_item_once_and_in_order(threads, count, min_items):
    with Workers(threads) as workers:
        chunks = workers.divide(range, count, min_items)
    assert [item for chunk in chunks for item in chunk] == list(range(count))
    assert min(map(len, chunks)) >= min(min_items, count)


@pytest.mark.parametrize("failing", [0, 1, 31])
def test_an_error_in_any_chunk_reaches_the_caller(failing):
    with Workers(2) as workers, pytest.raises(ZeroDivisionError):
        workers.divide(lambda start, _stop: 1 / (start - failing), 32)
