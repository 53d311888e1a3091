"""What every script does around its own work: flags, help, logging and one-line errors."""

import logging
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags
from tqdm.contrib.logging import logging_redirect_tqdm

from dcam import stopping
from dcam.commands import flag_files, strategies
from dcam.commands.startup import start_tensorflow
from dcam.errors import DcamError, brief
from dcam.progress import log


class Script:
    """Declare the flags with `flag`, then call `run`. Each script has flags of its own, not absl's global."""

    def __init__(self, doc: str | None, argv: Sequence[str] | None) -> None:
        self._doc, self._argv = doc or "", list(argv or sys.argv)
        self._flags = flags.FlagValues()
        self._required: list[str] = []
        self.arguments: list[str] = []

    def flag(
        self, name: str, kind: type, default: Any, text: str, required: bool = False, **checks: Any
    ) -> None:
        define: Any = {
            str: flags.DEFINE_string,
            int: flags.DEFINE_integer,
            float: flags.DEFINE_float,
            bool: flags.DEFINE_boolean,
            list: flags.DEFINE_list,
        }[kind]
        define(
            name,
            default,
            text + " Required." * required,
            flag_values=self._flags,
            module_name=sys.argv[0],
            **checks,
        )
        self._required += [name] * required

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
            print(self._help())
            return
        before = signal.signal(signal.SIGTERM, stopping.terminate)
        try:
            values = self._parse(takes_arguments)
            if tensorflow:
                start_tensorflow(trains, values.get("xla", False))
            _show_messages()
            with logging_redirect_tqdm([log]), strategies.scope(values.pop("strategy", "one")):
                work(**values)
        except (KeyboardInterrupt, stopping.Terminated) as stop:
            print(
                "\nInterrupted." + " The same command carries on from here." * (trains and resumes),
                file=sys.stderr,
            )
            sys.exit(130 if isinstance(stop, KeyboardInterrupt) else 143)
        except (DcamError, OSError, flags.Error) as error:
            text = str(error)
            if isinstance(error, OSError) and error.filename:
                text = f"{error.filename}: {error.strerror or brief(error)}"
            print("error:", " ".join(text.splitlines()), file=sys.stderr)
            sys.exit(1)
        except MemoryError:
            print("error: out of memory; use smaller photos or a smaller --batch_size", file=sys.stderr)
            sys.exit(1)
        finally:
            signal.signal(signal.SIGTERM, before)

    def _parse(self, takes_arguments: bool) -> dict[str, Any]:
        self.arguments = self._flags([self._argv[0], *flag_files.expanded(self._argv[1:])])[1:]
        if self.arguments and not takes_arguments:
            raise DcamError(f"unexpected argument {self.arguments[0]!r}; flags are written --name=value")
        values = {name: value for name, value in self._flags.flag_values_dict().items() if value is not None}
        for name in [*self._required, *values]:
            if values.get(name, "") in ("", []):
                raise DcamError(f"--{name} needs a value; see {self._argv[0]} --help")
        return values

    def _help(self) -> str:
        lines = [self._doc.strip(), "", "flags:"]
        for name in self._flags:
            flag = self._flags[name]
            default = "" if flag.default is None else f" Default: {flag.default_as_str}."
            text = f"--{'[no]' * flag.boolean}{name}".ljust(21) + f" {flag.help}{default}"
            lines.append(flags.text_wrap(text, 100, " " * 24, "  "))
        return "\n".join([*lines, "  --flagfile            A file of more flags, one a line."])


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "warning: " * (record.levelno >= logging.WARNING) + record.getMessage()


def _show_messages() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
    warnings.filterwarnings("ignore", module="PIL|keras")
