"""What every script does around its own work: flags, help, logging and one-line errors."""

import logging
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from tqdm.contrib.logging import logging_redirect_tqdm

from dcam.commands import flag_files, strategies
from dcam.commands.startup import start_tensorflow
from dcam.errors import DcamError, brief
from dcam.io import stopping
from dcam.io.progress import log

_DEFINE: dict[type, Any] = {str: flags.DEFINE_string, Path: flags.DEFINE_string, list: flags.DEFINE_list}
_DEFINE |= {int: flags.DEFINE_integer, float: flags.DEFINE_float, bool: flags.DEFINE_boolean}


def one_of(names: Iterable[str]) -> str:
    """A registry's names, for a help text."""
    *others, last = names
    return f"{', '.join(others)} or {last}"


class Script:
    """Declare the flags with `flag`, then call `run`. Each script has flags of its own, not absl's global."""

    def __init__(self, doc: str | None, argv: Sequence[str] | None, usual: str = "") -> None:
        """If `usual` names some flags, with spaces between them, only --helpfull shows the others."""
        self._usual = usual.split()
        self._doc, self._argv = doc or "", list(argv or sys.argv)
        self._flags = flags.FlagValues()
        self._required: list[str] = []
        self._paths: list[str] = []
        self.arguments: list[Path] = []
        """The files and folders that follow the flags."""

    def flag(
        self, name: str, kind: type, text: str, default: Any = None, required: bool = False, **checks: Any
    ) -> None:
        text = f"{text} Required." if required else text
        _DEFINE[kind](name, default, text, flag_values=self._flags, module_name=sys.argv[0], **checks)
        self._required += [name] if required else []
        self._paths += [name] if kind is Path else []

    def run(
        self,
        work: Callable[..., object],
        takes_arguments: bool = False,
        trains: bool = False,
        tensorflow: bool = True,
        resumes: bool = True,
    ) -> None:
        """Calls `work` with the flags that have a value as keywords, within the scope of any --strategy."""
        if {"--help", "-h", "--helpfull", "--helpshort"} & set(self._argv[1:]):
            print(self._help("--helpfull" in self._argv))
            return
        before = signal.signal(signal.SIGTERM, stopping.terminate)
        out_of_memory: tuple[type[Exception], ...] = (MemoryError,)
        try:
            values = self._parse(takes_arguments)
            if tensorflow:
                start_tensorflow(trains, values.get("xla", False))
                out_of_memory += (sys.modules["tensorflow"].errors.ResourceExhaustedError,)
            _show_messages()
            with logging_redirect_tqdm([log]), strategies.scope(values.pop("strategy", "one")):
                work(**values)
        except (KeyboardInterrupt, stopping.Terminated) as stop:
            advice = " The same command carries on from here." if trains and resumes else ""
            print(f"\nInterrupted.{advice}", file=sys.stderr)
            sys.exit(130 if isinstance(stop, KeyboardInterrupt) else 143)
        except (DcamError, OSError, flags.Error) as error:
            text = str(error)
            if isinstance(error, OSError) and error.filename:
                text = f"{error.filename}: {error.strerror or brief(error)}"
            print("error:", " ".join(text.splitlines()), file=sys.stderr)
            sys.exit(1)
        except out_of_memory:
            knobs = [f"--{name}" for name in ("batch_size", "image_size") if name in self._flags]
            advice = f"lower {' or '.join(knobs)}, or " if knobs else ""
            print(f"error: out of memory; {advice}free the device of other jobs", file=sys.stderr)
            sys.exit(1)
        finally:
            signal.signal(signal.SIGTERM, before)

    def _parse(self, takes_arguments: bool) -> dict[str, Any]:
        words = self._flags([self._argv[0], *flag_files.expanded(self._argv[1:])])[1:]
        if words and not takes_arguments:
            raise DcamError(f"unexpected argument {words[0]!r}; flags are written --name=value")
        self.arguments = [Path(word).expanduser() for word in words]
        values = {name: value for name, value in self._flags.flag_values_dict().items() if value is not None}
        for name in [*self._required, *values]:
            if values.get(name, "") in ("", []):
                raise DcamError(f"--{name} needs a value; see {self._argv[0]} --help")
        return values | {name: Path(values[name]).expanduser() for name in self._paths if name in values}

    def _help(self, is_full: bool) -> str:
        lines = [self._doc.strip(), "", "flags:"]
        shown = [name for name in self._flags if is_full or not self._usual or name in self._usual]
        for name in shown:
            flag = self._flags[name]
            default = "" if flag.default is None else f" Default: {flag.default_as_str}."
            text = f"--{'[no]' * flag.boolean}{name}".ljust(21) + f" {flag.help}{default}"
            lines.append(flags.text_wrap(text, 100, " " * 24, "  "))
        if hidden := len(self._flags) - len(shown):
            return "\n".join([*lines, f"  --helpfull            Shows {hidden} more flags."])
        return "\n".join([*lines, "  --flagfile            A file of more flags, one a line."])


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"warning: {record.getMessage()}" if record.levelno >= logging.WARNING else record.getMessage()


def _show_messages() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
    warnings.filterwarnings("ignore", module="PIL|keras")
