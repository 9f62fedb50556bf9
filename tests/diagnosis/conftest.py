import pytest
from diagnosis.programs import HEALTHY, TROUBLED, record_program


@pytest.fixture(scope="session")
def run(tmp_path_factory, limits_named):
    return lambda source, **options: record_program(tmp_path_factory.mktemp("run"), source, **options)


@pytest.fixture(scope="session")
def troubled(run):
    return run(TROUBLED)


@pytest.fixture(scope="session")
def healthy(run):
    return run(HEALTHY)
