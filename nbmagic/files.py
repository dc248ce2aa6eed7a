"""Atomic file output that never overwrites a file of another type."""

import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from nbmagic.exceptions import NbmagicError

SIGNATURE_SEARCH_BYTES = 1_000


@dataclass(frozen=True)
class OutputFileType:
    """A type of output file, with the suffixes of the files that it may overwrite."""

    noun: str
    format: str
    suffixes: tuple[str, ...]
    signature: bytes = b""  # Bytes that occur near the start of every file of this type.

    def validate_path(self, path: str | Path) -> Path:
        """Return `path` if this file type may be written there, adding the default suffix if
        none.
        """
        suffix = self.suffixes[0]
        example = f"file name such as '{self.noun}{suffix}'"
        if not isinstance(path, str | os.PathLike) or not str(path).strip() or "\0" in str(path):
            raise NbmagicError(f"The {self.noun} needs a {example}; got {path!r}.")
        path = Path(os.path.expanduser(path))
        if os.path.isdir(path):
            raise self.make_write_error(path, "it is a directory", f"Add a {example}.")
        if not os.path.isdir(path.parent):
            raise self.make_write_error(
                path, "its directory does not exist", "Create the directory first."
            )
        if not path.suffix:
            return self.validate_path(path.with_name(path.name.rstrip(".") + suffix))
        if path.suffix.lower() not in self.suffixes:
            raise self.make_write_error(
                path, f"its suffix {path.suffix!r} is not {self.format}", f"Use {suffix}."
            )
        resolved_path = Path(os.path.realpath(path))
        if resolved_path.suffix.lower() not in self.suffixes:
            cause = f"it is a link to {resolved_path.name!r}, which is not {self.format}"
            raise self.make_write_error(path, cause, "Choose another name.")
        # Check the mode too: replacing a file needs no write permission, and root passes os.access.
        if os.path.exists(resolved_path) and not (
            resolved_path.stat().st_mode & 0o222 and os.access(resolved_path, os.W_OK)
        ):
            raise self.make_write_error(
                path, "it is read-only", "Choose another name, or make it writable."
            )
        if (
            self.signature
            and os.path.isfile(resolved_path)
            and not self.has_signature(resolved_path)
        ):
            cause = f"that would replace a file that is not a {self.noun}"
            raise self.make_write_error(path, cause, "Choose another name.")
        return path

    def has_signature(self, path: Path) -> bool:
        """Return whether the file at `path` is of this type, possibly truncated."""
        with path.open("rb") as file:
            prefix = file.read(SIGNATURE_SEARCH_BYTES)
        return self.signature in prefix or (b'{"format":' + self.signature).startswith(prefix)

    def write(self, path: str | Path, text: str) -> Path:
        """Write `text` to `path` atomically, and return the validated path."""
        path = self.validate_path(path)
        # Resolve symlinks, so that a link still points to the new file.
        resolved_path = Path(os.path.realpath(path))
        temporary_path = resolved_path.with_name(f".{uuid.uuid4().hex}.part")
        try:
            try:
                with temporary_path.open("xb") as file:
                    if resolved_path.exists():
                        shutil.copymode(resolved_path, temporary_path)
                    file.write(text.encode())
                    file.flush()
                    os.fsync(file.fileno())
                temporary_path.replace(resolved_path)
            finally:
                temporary_path.unlink(missing_ok=True)
        except OSError as error:
            raise self.make_write_error(path, error.strerror, "Choose another path.") from None
        return path

    def make_write_error(self, path: Path, cause: str | None, suggestion: str) -> NbmagicError:
        return NbmagicError(
            f"The {self.noun} can't be written to {str(path)!r}: {cause}. {suggestion}"
        )


REPORT_FILE = OutputFileType("report", "HTML", (".html", ".htm"))
MODEL_FILE = OutputFileType("model", "JSON", (".json",), b'"nbmagic.model"')
