import pytest

from tests.browser import chromium, visits
from tests.commands import run
from tests.paths import CORPORA


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    with visits(browser) as opener:
        yield opener


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """Gives a function that writes the page of some arguments."""

    def write(*arguments, **options):
        path = tmp_path_factory.mktemp("page") / "page.html"
        result = run("report", *arguments, "-o", path, **options)
        assert result.exit_code == 0, result.stderr
        return path

    return write


@pytest.fixture(scope="session")
def zoo(report):
    names = "branch_not_taken|predicated|gather|hgmma|gemv_f32"
    return report(CORPORA / "reports/zoo_full.ncu-rep", "-k", names)


@pytest.fixture(scope="session")
def owned(report):
    return report(CORPORA / "reports/owned_kernels.ncu-repz")
