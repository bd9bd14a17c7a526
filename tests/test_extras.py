import json

import pytest

from nunn.errors import NunnError
from nunn.extras import import_optional


def test_an_installed_module_is_returned():
    assert import_optional("json") is json


@pytest.mark.parametrize("kind", [NunnError, ImportError])
def test_a_missing_module_names_the_package_to_install(kind):
    with pytest.raises(kind, match=r'pip install "some-package"'):
        import_optional("no_such_module", "some-package")
