"""Check a command's output path before any work is done."""

from pathlib import Path
from tempfile import TemporaryFile

from pathlearn.errors import InputError
from pathlearn.io.compression import COMPRESSION_MODULES
from pathlearn.io.output_formats import TABLE_FORMATS, get_output_format
from pathlearn.runtime.files import check_not_protected

_NEUTRAL_EXTENSIONS = ("", ".dat", ".out")
_OTHER_FORMATS = (".html", ".pdf", ".png", ".svg", ".docx", ".md", ".xls", ".onnx")


def check_output_file(output: Path, *inputs: Path | None, allow_stdout: bool = False) -> None:
    """Reject a missing input, and an ``output`` that is an input or cannot be written."""
    for input_path in filter(None, inputs):
        input_path.stat()  # Raises if it is missing.
        is_inside = input_path.is_dir() and input_path.resolve() in output.resolve().parents
        if is_inside or (output.exists() and output.samefile(input_path)):
            raise InputError(
                f"The output {output} would overwrite the input {input_path}. Name another."
            )
    is_stdout = str(output) == "-"
    if output.is_dir() or (is_stdout and not allow_stdout):
        raise InputError(f"The output {output} must be a file. Give it a name.")
    if not is_stdout and (output.is_file() or not output.exists()):
        check_not_protected(output)
        try:
            TemporaryFile(dir=output.resolve().parent).close()
        except OSError as error:
            raise OSError(
                error.errno, f"cannot be written ({error.strerror})", str(output)
            ) from None


def check_table_file(output: Path, *inputs: Path | None, allow_stdout: bool = False) -> None:
    check_output_file(output, *inputs, allow_stdout=allow_stdout)
    get_output_format(output)


def check_document_file(output: Path, extension: str, *inputs: Path | None) -> None:
    """For a model or a page, whose name may end in anything but another format's extension."""
    check_output_file(output, *inputs)
    suffix = output.suffix.lower()
    is_table = suffix in TABLE_FORMATS and suffix not in _NEUTRAL_EXTENSIONS
    if suffix != extension and (is_table or suffix in (*_OTHER_FORMATS, *COMPRESSION_MODULES)):
        raise InputError(
            f"{output} cannot be written in the format {suffix}. End it in {extension}."
        )


def check_figure_file(figure: Path, data: Path, other_output: Path | None) -> None:
    check_output_file(figure, data)
    if figure.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"The plot {figure} must end in .png, .svg or .pdf. Rename it.")
    if other_output is not None and figure.resolve() == other_output.resolve():
        raise InputError(f"The plot and the table are both {figure}. Name two files.")


def create_figure_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        check_output_file(directory / "tecator.png")
    except OSError as error:
        raise InputError(
            f"cannot write figures to {directory} ({error.strerror}). Name another directory with "
            "--output."
        ) from None


def check_distinct_outputs(first: Path, second: Path) -> None:
    if first.resolve() == second.resolve():
        raise InputError(f"{first} is named for two outputs. Give each its own file.")
