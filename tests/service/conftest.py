import pytest


@pytest.fixture
def http(server):
    return server.http
