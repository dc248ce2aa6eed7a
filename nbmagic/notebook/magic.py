"""The `%%mixednb` cell magic and the `%mixednb` line magic."""

from dataclasses import replace
from itertools import dropwhile
from typing import TYPE_CHECKING, Any

from IPython.core import completer
from IPython.core.error import UsageError
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.files import MODEL_FILE, REPORT_FILE
from nbmagic.notebook import namespace
from nbmagic.notebook.arguments import USAGE, MagicArguments, format_help
from nbmagic.notebook.interrupts import suppress_interrupt_traceback
from nbmagic.options import Options

if TYPE_CHECKING:
    from nbmagic.api.comparison import Comparison


def register_magics(shell: Any) -> None:
    """Register the magic, its input transformer and its completer with `shell`. Idempotent."""
    shell.register_magics(MixedNBMagics)
    # After the first line of a cell, IPython parses %%mixednb as a line magic named "%mixednb".
    shell.register_magic_function(_raise_misplaced_magic, "line", "%mixednb")
    if normalize_cell in shell.input_transformers_cleanup:
        return
    shell.input_transformers_cleanup.append(normalize_cell)
    if hasattr(completer, "context_matcher"):  # Absent in IPython 7, which Colab uses.
        from nbmagic.notebook.completion import create_matcher

        shell.Completer.custom_matchers.append(create_matcher(shell))


def normalize_cell(lines: list[str]) -> list[str]:
    """Drop comments above the magic and pad an empty body, both of which IPython rejects."""
    cell = list(dropwhile(lambda line: line.strip()[:1] in ("", "#"), lines))
    if not cell or cell[0].split()[0] != "%%mixednb":
        return lines
    return [cell[0].lstrip(), *(cell[1:] or ["\n"])]


def _raise_misplaced_magic(line: str) -> None:
    """Raise UsageError, because %%mixednb must be the first statement of its cell."""
    raise UsageError("%%mixednb must start its cell. Move the preceding code to a separate cell.")


@magics_class
class MixedNBMagics(Magics):
    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def mixednb(
        self, line: str, cell: str = "", local_ns: dict[str, Any] | None = None
    ) -> "Comparison | None":
        try:
            with suppress_interrupt_traceback():
                return _run_magic(self.shell, MagicArguments.parse(line), cell, local_ns or {})
        except NbmagicError as error:
            raise UsageError(str(error)) from None

    mixednb.__doc__ = format_help()


def _run_magic(
    shell: Any, arguments: MagicArguments, body: str, local_variables: dict[str, Any]
) -> "Comparison | None":
    """Run the comparison and write its outputs. Return None for --help or without a target."""
    if arguments.shows_help:
        print(format_help())
        return None
    if not body:
        namespace.reject_options_below_line_magic(shell.user_global_ns)
    variables = shell.user_ns | local_variables
    if arguments.frame is None:
        frames = namespace.list_frame_names(variables)
        example = f", such as {frames[0]}" if frames else ""
        raise NbmagicError(f"Missing argument FRAME{example}. Write: {USAGE}")
    frame = namespace.evaluate_frame(arguments.frame, variables)
    columns = namespace.get_column_names(frame)
    options = namespace.execute_body(body, variables)
    if arguments.targets and "target" in options:
        raise NbmagicError("target is set both by --target and in the cell body. Remove one.")
    target = options.pop("target", arguments.resolve_target(columns))
    _validate_destinations(arguments, variables)
    if target is None:
        if (
            arguments.format_output_flags()
            or not arguments.shows_panel
            or not hasattr(shell, "kernel")
        ):
            raise NbmagicError(f"--target is required. Columns: {quote_names(columns)}.")
        from nbmagic.notebook.outputs import display_target_picker

        display_target_picker(frame, Options.from_mapping(options), arguments.frame, body)
        return None

    from nbmagic.api.comparison import compare

    result = compare(frame, target, **options)
    tuned_options = namespace.parse_tuned_options(body, options)
    summary = replace(
        result.summary, frame_name=arguments.frame, cell_body=body, tuned_options=tuned_options
    )
    result = replace(
        result,
        summary=summary,
        shows_panel=arguments.shows_panel,
        cell_flags=arguments.format_output_flags(),
    )
    if arguments.report_path:
        result.export(arguments.report_path)
    if arguments.model_path:
        result.save(arguments.model_path)
    # Assigned last, so that after an interrupt the old variable still matches the old files.
    if arguments.variable_name:
        shell.user_ns[arguments.variable_name] = result
    return result


def _validate_destinations(arguments: MagicArguments, variables: dict[str, Any]) -> None:
    """Validate --as, --export and --save before the fit, so that a typo fails immediately."""
    if arguments.variable_name and namespace.is_frame(variables.get(arguments.variable_name)):
        raise NbmagicError(
            f"--as {arguments.variable_name} would overwrite a data frame. Choose another name."
        )
    if arguments.report_path is not None:
        REPORT_FILE.validate_path(arguments.report_path)
    if arguments.model_path is not None:
        MODEL_FILE.validate_path(arguments.model_path)
