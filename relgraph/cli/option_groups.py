"""Options that several commands share. Each class lists a group, and each field is named after its Python keyword."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from relgraph.cli.common import make_option

Command = Callable[..., None]


class ReadOptionGroup:
    format: Annotated[
        str | None,
        make_option(
            "NAME", "Such as csv, jsonl or brat. By default it follows from the content.", "--format"
        ),
    ] = None
    split: Annotated[
        str | None,
        make_option(
            "NAME", "train, dev or test: the split that a file is, or the one to take of several.", "--split"
        ),
    ] = None
    language: Annotated[
        str | None,
        make_option("CODE", "An ISO code, such as de. By default it follows from the text.", "--language"),
    ] = None
    negative_label: Annotated[
        str | None,
        make_option(
            "NAME", "The label that means 'no relation', or '' if there is none.", "--negative-label"
        ),
    ] = None
    pairs: Annotated[
        str | None,
        make_option(
            "listed|all", "Classify only the listed pairs, or all, taking the rest as negative.", "--pairs"
        ),
    ] = None
    metric: Annotated[
        str | None, make_option("NAME", "The measure: micro, semeval or docred.", "--metric")
    ] = None
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave bad records out and count them, instead of stopping.")
    ] = False
    patches: Annotated[str | None, make_option("DIR", "Apply Re-TACRED's labels to TACRED.", "--patches")] = (
        None
    )
    encoding: Annotated[
        str, make_option("NAME", "For text that is not UTF-8, such as cp1252.", "--encoding")
    ] = "utf-8"
    columns: Annotated[
        list[str] | None,
        make_option(
            "ROLE=NAME", "Which column is the text, head, tail, label or id. Repeatable.", "--column"
        ),
    ] = None
    offsets: Annotated[
        str | None,
        make_option(
            "UNIT[,ENDS]",
            "What offsets count: code-points, utf-16, utf-8 or tokens; and exclusive or inclusive ends.",
            "--offsets",
        ),
    ] = None


class TrainingOptionGroup:
    entities: Annotated[
        bool, typer.Option("--entities", help="Also train an entity recogniser, for `extract`.")
    ] = False
    encoder: Annotated[
        str | None,
        make_option(
            "NAME", "A Hugging Face name or directory. Default: BERT-base for en and zh, else XLM-RoBERTa."
        ),
    ] = None
    markers: Annotated[
        str | None, make_option("plain|typed", "Default: typed if every entity has a type.")
    ] = None
    epochs: Annotated[
        int | None, make_option("N", "Default: 5, or 10 for Chinese; up to 30 for documents and small data.")
    ] = None
    max_steps: Annotated[int | None, make_option("N", "Train for this many steps instead.")] = None
    batch_size: Annotated[
        int | None, make_option("N", "Per step, over all processes. Default: 32 pairs or 4 documents.")
    ] = None
    accumulation: Annotated[
        int | None, make_option("N", "Split each batch into N passes, to save memory.")
    ] = None
    learning_rate: Annotated[float | None, make_option("X", "By default it follows the encoder's size.")] = (
        None
    )
    precision: Annotated[
        str | None, make_option("fp32|bf16", "Default: bf16 on a GPU that has it, else fp32.")
    ] = None
    fixed_shapes: Annotated[
        bool | None,
        typer.Option(
            "--fixed-shapes/--no-fixed-shapes",
            help="Pad batches to a few shapes. Default: on CUDA only.",
            show_default=False,
        ),
    ] = None
    config: Annotated[Path | None, make_option("FILE.toml", "Settings; the options here override it.")] = None


def add_option_group(group: type, *, exclude: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command the options of `group`. Its `**options` gets those that differ from their default."""
    parameters = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=getattr(group, name), annotation=annotation
        )
        for name, annotation in inspect.get_annotations(group).items()
        if name not in exclude
    ]

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            for parameter in parameters:
                if (value := arguments.pop(parameter.name)) not in (parameter.default, []):
                    arguments[parameter.name] = tuple(value) if isinstance(value, list) else value
            command(**arguments)

        # typer reads the options from these two attributes.
        *own_parameters, _ = inspect.signature(command).parameters.values()
        run_command.__signature__ = inspect.Signature([*own_parameters, *parameters])  # type: ignore[attr-defined]
        run_command.__annotations__ = {each.name: each.annotation for each in (*own_parameters, *parameters)}
        return run_command

    return decorate_command
