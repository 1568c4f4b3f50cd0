"""The documented functions and classes, with their parameters and defaults."""

import inspect
from pkgutil import resolve_name

import pytest
from compatibility.assertions import assert_matches_snapshot

import relgraph

PUBLIC_NAMES = [
    *("parse", "train", "compare", "report", "score", "show", "load"),
    *("Model", "Model.predict", "Model.predict_file", "Model.evaluate", "Model.close"),
    *("Cache", "Cache.examples", "Cache.graphs", "Cache.failures"),
    *("GraphDataset", "GraphDataset.collate"),
]
ADAPTER = "relgraph.pipeline.parsers.adapter:Adapter"
ADAPTER_HOOKS = ("prepare", "missing", "install", "load", "parse_texts", "parse_words", "parse")
RECORDS = ("Span", "Entity", "Relation", "Text", "Example", "Word", "Edge", "Graph", "Failure")
PLUGIN_NAMES = [
    ADAPTER,
    *(f"{ADAPTER}.{hook}" for hook in ADAPTER_HOOKS),
    "relgraph.pipeline.parsers.adapter:Option",
    "relgraph.pipeline.parsers.adapter:Setup",
    "relgraph.pipeline.parsers.weights:digest",
    "relgraph.pipeline.parsers.words:align",
    "relgraph.pipeline.parsers.words:tree_edges",
    *(f"relgraph.schemas.records:{record}" for record in RECORDS),
    "support.parsers:check_conformance",
]


def describe_signature(function):
    """An added optional parameter changes neither `required` nor the entries of other parameters."""
    parameters, required = {}, []
    for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is parameter.VAR_KEYWORD:
            parameters["**"] = {}
            continue
        parameters[name] = {"accepts_keyword": parameter.kind is not parameter.POSITIONAL_ONLY}
        if parameter.kind is not parameter.KEYWORD_ONLY:
            parameters[name]["index"] = index
        if parameter.default is parameter.empty:
            required.append(name)
        elif not callable(parameter.default):
            parameters[name]["default"] = parameter.default
    return {"required": sorted(required), "parameters": parameters}


@pytest.mark.parametrize("name", [*(f"relgraph:{name}" for name in PUBLIC_NAMES), *PLUGIN_NAMES])
def test_signature(name):
    assert_matches_snapshot(describe_signature(resolve_name(name)), "public_signatures", name)


def test_adapter_attributes():
    adapter = resolve_name(ADAPTER)({"device": "cuda"}, "zh")
    attributes = dict(inspect.getmembers(adapter, lambda value: not callable(value)))
    public_attributes = {name: value for name, value in attributes.items() if not name.startswith("_")}
    assert_matches_snapshot(public_attributes, "public_signatures", "Adapter attributes")


def test_record_constants_and_properties():
    records = resolve_name("relgraph.schemas.records")
    assert (records.ROOT, records.SPLITS) == (-1, ("train", "dev", "test"))
    example = records.Example("a", "text", (), ())
    assert example.parser_input == records.Text("text", "en")
    assert example.is_labelled


def test_error_hierarchy():
    assert issubclass(relgraph.InputError, relgraph.RelgraphError)
    assert issubclass(relgraph.RelgraphError, Exception)
