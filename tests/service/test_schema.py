"""Schemathesis finds no server error, and no answer that the OpenAPI document does not describe.

GPUSCREEN_TEST_EXAMPLES sets how many requests each route gets.
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import checks

from tests.support.planted import QUICK, planted
from tests.support.service import AUTO, ROOT, answer, running_server

EXAMPLES = int(os.environ.get("GPUSCREEN_TEST_EXAMPLES", "5"))
SCHEMA = schemathesis.openapi.from_path(ROOT / "api" / "openapi.json")
OPERATIONS = sorted(
    (r.ok() for r in SCHEMA.get_all_operations()), key=lambda o: o.method == "delete"
)
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    """A server with a dataset and a job, so that requests get past the look-up of an id."""
    folder = tmp_path_factory.mktemp("schema") / "data"
    with running_server(folder, max_work=1e10, max_job_seconds=20) as server:
        server.data = server.wait_until_ready().http.upload(planted(p=120))
        server.job = answer(server.http.post(AUTO, json={"data": server.data, **QUICK}))["job"]
        yield server
    assert "Traceback" not in server.log()


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_generated_requests(stocked, operation):
    modes = (operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @given(st.one_of(*modes), st.booleans())
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def ask(case, made_up):
        if not made_up:
            if "id" in (path := case.path_parameters or {}):
                path["id"] = stocked.job if "/jobs/" in case.path else stocked.data["dataset"]
                path.update(
                    {k: v for k, v in (("table", "edges"), ("name", "network")) if k in path}
                )
            if case.media_type == "application/json" and isinstance(case.body, dict):
                case.body.update(
                    {name: stocked.data for name in ("data", "a", "b") if name in case.body}
                )
        case.call_and_validate(base_url=stocked.url, checks=CHECKS, timeout=120)

    ask()
