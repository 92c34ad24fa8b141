"""The disk cache of compiled kernels. Any failure of it costs a compilation, and nothing else.

Numba's own cache ignores a directory that is not writable, raises on a full disk, and executes
damaged machine code. So Numba only sees a temporary cache directory, which exists during the first
call of a kernel with each signature. Between processes, its files are stored with a checksum.
"""

import functools
import hashlib
import inspect
import logging
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.extending import overload

from .files import get_user_cache_directory, write_atomically

logger = logging.getLogger(__name__)

_DIGEST_BYTES = hashlib.sha256().digest_size
_config: Any = numba.config  # Its attributes are created at run time.
_jit = functools.partial(numba.njit, nogil=True, error_model="numpy")
# Guards numba.config.CACHE_DIR, and keeps threads from compiling the same kernel repeatedly.
_first_call_lock = threading.Lock()


class CachedKernel:
    """A compiled ``function`` of arrays, scalars and tuples, which are passed by position.

    There is one cache file per signature and processor: a checksum, then Numba's files. The
    checksum also covers the source file, the library versions and ``dependencies``, so a stale
    file is treated like a damaged one, and is replaced.
    """

    def __init__(self, function: Callable[..., Any], dependencies: bytes) -> None:
        functools.update_wrapper(self, function)
        # Other kernels call this overload, which is cached as part of the caller. Unlike a
        # dispatcher, it has no Python wrapper to compile, and no specialisation per literal value.
        overload(self, {"error_model": "numpy"}, strict=False)(lambda *_: function)
        self._uncached_dispatcher = _jit(function)
        self._function = function
        self._source_path = Path(inspect.getfile(function))
        versions = f"{numba.__version__} {llvmlite.__version__}".encode()
        # Read now: the file may be edited or upgraded before the kernel's first call.
        source = self._source_path.read_bytes()
        self._fingerprint = hashlib.sha256(versions + dependencies + source).digest()
        self._dispatchers_by_signature: dict[Hashable, Any] = {}
        self._dispatchers_by_key: dict[object, Any] = {}

    def __reduce__(self) -> str:
        """Pickle by name, like a function."""
        return self._function.__qualname__

    def __call__(self, *args: Any) -> Any:
        """Run the kernel. The first call with each signature loads or compiles it."""
        key = _make_type_key(args)
        if (dispatcher := self._dispatchers_by_key.get(key)) is None:
            signature = tuple(map(numba.typeof, args))
            with _first_call_lock:
                if signature not in self._dispatchers_by_signature:
                    result, dispatcher = self._call_through_cache(signature, args)
                    self._dispatchers_by_signature[signature] = dispatcher
                    return result
            dispatcher = self._dispatchers_by_key[key] = self._dispatchers_by_signature[signature]
        return dispatcher(*args)

    def _call_through_cache(self, signature: Hashable, args: tuple[Any, ...]) -> tuple[Any, Any]:
        """Return the result for ``args``, and a dispatcher that is compiled for ``signature``."""
        filename = self._make_filename(signature)
        stored_files = self._load_files(filename)
        result, dispatcher = None, None
        try:
            with tempfile.TemporaryDirectory(prefix="fvbsif-", ignore_cleanup_errors=True) as root:
                cached_dispatcher, directory = _create_dispatcher(self._function, root)
                for name, content in stored_files.items():
                    (directory / name).write_bytes(content)
                # Kernels do no I/O, so an OSError is raised before the kernel modifies any array.
                result, dispatcher = cached_dispatcher(*args), cached_dispatcher
                files = {path.name: path.read_bytes() for path in directory.iterdir()}
                if files != stored_files:
                    self._save_files(filename, files)
        except OSError as error:
            logger.debug("Skipped the kernel cache for '%s': %r", filename, error)
        if dispatcher is None:
            return self._uncached_dispatcher(*args), self._uncached_dispatcher
        return result, dispatcher

    def _load_files(self, filename: str) -> dict[str, bytes]:
        """Return Numba's files from the first valid cache file in any of the directories."""
        for directory in self._list_directories():
            try:
                content = (directory / filename).read_bytes()
            except OSError:
                continue
            checksum, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if checksum == self._compute_checksum(filename, payload):
                return dict(pickle.loads(payload))
        return {}

    def _save_files(self, filename: str, files: dict[str, bytes]) -> None:
        """Write Numba's ``files`` as one cache file to the first directory that accepts it."""
        payload = pickle.dumps(files)
        for directory in self._list_directories():
            try:
                with write_atomically(directory / filename) as temporary_path:
                    temporary_path.write_bytes(self._compute_checksum(filename, payload) + payload)
                return
            except (OSError, ValueError) as error:  # ValueError: the path is not a regular file.
                logger.debug("Skipped the kernel cache in '%s': %r", directory, error)

    def _list_directories(self) -> list[Path]:
        if _config.CACHE_DIR:
            return [Path(_config.CACHE_DIR)]
        package_cache = self._source_path.parent / "__pycache__"
        directories = package_cache, get_user_cache_directory() / "kernels"
        # Without a home directory the path is relative, and must not load code from there.
        return [directory for directory in directories if directory.is_absolute()]

    def _make_filename(self, signature: Hashable) -> str:
        name = f"{self._function.__module__}.{self._function.__qualname__}"
        processor = _config.CPU_NAME or binding.get_host_cpu_name()
        target = f"{signature} {binding.get_process_triple()} {processor} {get_cpu_features()}"
        digest = hashlib.sha256(target.encode()).hexdigest()[:16]
        return f"{name}.{sys.implementation.cache_tag}.{digest}.kernel"

    def _compute_checksum(self, filename: str, payload: bytes) -> bytes:
        return hashlib.sha256(self._fingerprint + filename.encode() + payload).digest()


@functools.cache
def get_cpu_features() -> str:
    """Return the LLVM features that Numba may use, or "" if AVX is disabled."""
    if _config.CPU_FEATURES is not None:
        return str(_config.CPU_FEATURES)
    return str(binding.get_host_cpu_features().flatten()) if _config.ENABLE_AVX else ""


def _create_dispatcher(function: Callable[..., Any], root: str) -> tuple[Any, Path]:
    """Return a caching dispatcher and its empty cache directory in ``root``, or raise OSError."""
    previous_directory, _config.CACHE_DIR = _config.CACHE_DIR, root
    try:
        dispatcher: Any = _jit(function, cache=True)
    except RuntimeError as error:  # Numba found no writable directory, or no source file.
        raise OSError(str(error)) from error
    finally:
        _config.CACHE_DIR = previous_directory
    directory = Path(dispatcher.stats.cache_path)
    if not directory.is_relative_to(root):
        raise OSError(f"Numba chose the cache directory '{directory}' instead of '{root}'.")
    return dispatcher, directory


def _make_type_key(values: tuple[Any, ...]) -> object:
    """Return a key that determines ``numba.typeof(values)``, which is too slow for every call."""
    return type(values), *[
        (value.dtype, value.ndim, value.flags.num)
        if isinstance(value, np.ndarray)
        else (_make_type_key(value) if isinstance(value, tuple) else type(value))
        for value in values
    ]
