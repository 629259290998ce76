"""Ending a child and all its descendants, on Windows.

Each child goes into a job object that the gateway alone holds. Windows ends a job's processes when its last handle
closes, and closes the handles of a process that is killed.
"""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from ctypes import wintypes

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4
"""A child must start with this flag, so that it has no descendants yet when it is put in its job."""

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_TERMINATE_SET_QUOTA_AND_RESUME = 0x1 | 0x100 | 0x800

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io_counters", ctypes.c_uint64 * 6), ("memory", ctypes.c_size_t * 4))


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def confine_and_resume(pid: int) -> Callable[[], None]:
    """Gives what ends the job. A process that cannot be confined is ended, and `OSError` is raised."""
    limits = _ExtendedLimits(_BasicLimits(flags=_KILL_ON_JOB_CLOSE))
    setting = _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
    process = wintypes.HANDLE(_checked(_kernel.OpenProcess(_TERMINATE_SET_QUOTA_AND_RESUME, False, pid)))
    with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
        always.callback(_kernel.CloseHandle, process)
        on_failure.callback(_kernel.TerminateProcess, process, 1)
        job = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        on_failure.callback(_kernel.CloseHandle, job)
        _checked(_kernel.SetInformationJobObject(job, *setting))
        _checked(_kernel.AssignProcessToJobObject(job, process))
        if ctypes.WinDLL("ntdll").NtResumeProcess(process):
            raise OSError("it could not be resumed")
        on_failure.pop_all()
    return lambda: _kernel.CloseHandle(job)
