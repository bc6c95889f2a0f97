"""Access to OpenCV's `ximgproc` module, which only the contrib wheels contain."""

from types import ModuleType

from jointbench.errors import InputError


def import_ximgproc(method_name: str) -> ModuleType:
    """Return `cv2.ximgproc`.

    All OpenCV wheels install into one `cv2` directory, so installing `opencv-python` overwrites the contrib binary.
    The stub package `cv2.ximgproc` then still imports, but has no functions.

    Args:
        method_name: The method that requires the module, for the error message.

    Raises:
        InputError: The installed OpenCV has no `ximgproc` functions.
    """
    import cv2

    ximgproc = getattr(cv2, "ximgproc", None)
    if ximgproc is None or not hasattr(ximgproc, "fastGlobalSmootherFilter"):
        raise InputError(
            f"{method_name} requires cv2.ximgproc, which the installed OpenCV {cv2.__version__} lacks: another OpenCV"
            " wheel has replaced the contrib one. Run `pip uninstall opencv-python opencv-python-headless`, then"
            " `pip install --force-reinstall --no-deps opencv-contrib-python-headless`"
        )
    return ximgproc
