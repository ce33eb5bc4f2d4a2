import re
from importlib.metadata import metadata


def test_the_manuals_examples_run():
    examples = re.findall(r"```python\n(.*?)```", metadata("kiln").json["description"], re.DOTALL)
    assert len(examples) >= 3
    exec("\n".join(examples), {})
