"""From Python 3.14 on, annotations are worked out late, so a method called `list` hides that type in its class."""

import ast

from support.servers import ROOT

FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def hidden_types(node):
    methods = [each for each in node.body if isinstance(each, FUNCTIONS)]
    for method in methods:
        annotations = [
            method.returns,
            *(each.annotation for each in ast.walk(method.args) if isinstance(each, ast.arg)),
        ]
        names = {
            each.id
            for annotation in filter(None, annotations)
            for each in ast.walk(annotation)
            if isinstance(each, ast.Name)
        }
        yield from (f"{node.name}.{method.name}: {each.name}" for each in methods if each.name in names)


def test_no_method_hides_a_type_from_the_annotations_of_its_class():
    files = [*ROOT.glob("kota_core/**/*.py"), *ROOT.glob("plugins/*/kota_*/**/*.py")]
    classes = [node for file in files for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.ClassDef)]
    assert classes
    assert [each for node in classes for each in hidden_types(node)] == []
