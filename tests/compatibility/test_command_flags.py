"""Commands, flags and defaults, and the forwarding of flags to settings."""

from pathlib import Path

import pytest
import typer
from compatibility.assertions import assert_contains, assert_matches_snapshot
from compatibility.inputs import read_json

from relgraph.cli.main import app
from support.commands import invoke_json_command

COMMANDS = [
    *("demo", "parse", "train", "compare", "report", "evaluate", "score", "predict", "show"),
    *("data get", "data check"),
    *("parsers list", "parsers install", "parsers check", "parsers evaluate"),
    *("cache status", "cache verify", "cache compact", "cache export"),
]
SHARED_FLAGS = (
    "--cache cache --dataset toy --out output --model gcn --parser toy --depth 2 --encoder encoder "
    "--markers plain --epochs 2 --max-steps 1 --batch-size 6 --accumulation 2 --learning-rate 0.002 "
    "--precision fp32 --config settings.toml --device cpu"
)
SHARED_SETTINGS = {
    "model": "gcn",
    "parser": "toy",
    "depth": 2,
    "encoder": "encoder",
    "markers": "plain",
    "epochs": 2,
    "max_steps": 1,
    "batch_size": 6,
    "accumulation": 2,
    "learning_rate": 0.002,
    "precision": "fp32",
    "dropout": 0.25,
}


def describe_command(command):
    """Options are keyed by flag and arguments by index, so Python parameter names may change."""
    parameters, required = {}, []
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        is_argument = parameter in arguments
        names = [f"argument {arguments.index(parameter)}"] if is_argument else parameter.opts
        default = str(parameter.default) if isinstance(parameter.default, Path) else parameter.default
        for name in [*names, *parameter.secondary_opts]:
            parameters[name] = {
                "default": default,
                "value_count": 0 if not is_argument and parameter.is_flag else parameter.nargs,
                "repeatable": parameter.multiple,
            }
        if parameter.required:
            required.append(names[0])
    return {"required": sorted(required), "parameters": parameters}


@pytest.mark.parametrize("name", COMMANDS)
def test_command_parameters(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    description = describe_command(command)
    if name == "compare":  # an addition: the release took one file
        assert description["parameters"]["--config"]["repeatable"]
        description["parameters"]["--config"]["repeatable"] = False
    assert_matches_snapshot(description, "command_flags", name)


def test_train_forwards_flags(working_directory):
    Path("settings.toml").write_text("dropout = 0.25\ndepth = 5\n")
    flags = f"{SHARED_FLAGS} --random-graph --seed 3 --checkpoint-seconds 10 --overwrite"
    invoke_json_command("train", *flags.split())
    settings = read_json("output/relgraph.json")["settings"]
    assert_contains(settings, SHARED_SETTINGS | {"random_graph": True, "seed": 3})


def test_compare_forwards_flags(working_directory):
    Path("settings.toml").write_text("dropout = 0.25\ndepth = 5\n")
    invoke_json_command("compare", *SHARED_FLAGS.split(), "--seeds", 1)
    assert read_json("output/comparison.json")["seeds"] == [0]
    assert_contains(read_json("output/runs/gcn_toy_L2_seed0/relgraph.json")["settings"], SHARED_SETTINGS)
