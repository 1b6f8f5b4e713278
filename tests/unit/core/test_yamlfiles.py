"""YAML that PyYAML and kubectl would read differently, or that has no end."""

import pytest

from berth_cli.explain import subjects
from berth_core import yamlfiles
from berth_core.errors import BerthError


def test_scalars_are_read_as_kubectl_reads_them(tmp_path):
    file = tmp_path / "pod.yaml"
    file.write_text("- [=, 12:30, 1:2.5, 2026-01-01, .inf, 0644, 1.5]\n- &a {x: 1}\n- {<<: *a, y: 2}")

    assert yamlfiles.documents(file, "-f") == [
        [["=", "12:30", "1:2.5", "2026-01-01", ".inf", 420, 1.5], {"x": 1}, {"x": 1, "y": 2}]
    ]


def test_json_is_read_as_kubectl_reads_it():
    (read,) = yamlfiles.parse(b'{\n\t"replicas": 5.0,\n\t"note": "\\ud83d\\ude80\\t"\n}', "pod.json")

    assert (read, type(read["replicas"])) == ({"replicas": 5, "note": "\N{ROCKET}\t"}, int)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("&a {items: [*a]}", "line 1 .* recursive"),
        ("&a {spec: {template: *a}}", "line 1 .* recursive"),
        ("!!map [1]", "expected a mapping"),
        ("spec: {volumeClaimTemplates: 3, template: {spec: {containers: []}}}", "`volumeClaimTemplates` is not a list"),
    ],
)
def test_a_manifest_that_cannot_be_read_names_the_cause(tmp_path, text, words):
    file = tmp_path / "pod.yaml"
    file.write_text(text)

    with pytest.raises(BerthError, match=words):
        subjects.of(yamlfiles.documents(file, "-f"))
